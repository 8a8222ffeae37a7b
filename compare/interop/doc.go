// Package interop has only tests: of quorlock beside other lock libraries, and of holders in other processes.
package interop
