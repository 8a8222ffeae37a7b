// Package protocol owns the stored format: the names of keys, the values in them, the Lua that changes them, and the
// encoding of commands and replies. It does no I/O and decides nothing. docs/format.md describes the format.
package protocol
