package gateway

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// value is one RESP2 or RESP3 value.
type value struct {
	raw   []byte
	text  string  // of a string
	items []value // of an aggregate
}

func read(from *bufio.Reader) (value, error) {
	line, err := from.ReadString('\n')
	if err != nil {
		return value{}, err
	}
	v := value{raw: []byte(line)}
	size, _ := strconv.Atoi(strings.TrimSpace(line[1:]))
	switch kind := line[0]; {
	case size < 0:
	case kind == '$' || kind == '=':
		body := make([]byte, size+len("\r\n"))
		_, err = io.ReadFull(from, body)
		v.raw = append(v.raw, body...)
		v.text = string(body[:size])
	case kind == '%':
		err = v.readItems(from, 2*size)
	case kind == '*' || kind == '~' || kind == '>':
		err = v.readItems(from, size)
	}
	return v, err
}

func (v *value) readItems(from *bufio.Reader, n int) error {
	for range n {
		item, err := read(from)
		if err != nil {
			return err
		}
		v.raw = append(v.raw, item.raw...)
		v.items = append(v.items, item)
	}
	return nil
}

// command is a command's name, in lower case, and its arguments.
type command []string

func readCommand(from *bufio.Reader) (command, error) {
	v, err := read(from)
	if err != nil {
		return nil, err
	}
	if len(v.items) == 0 {
		return nil, fmt.Errorf("not a command: %q", v.raw)
	}
	c := make(command, len(v.items))
	for i, item := range v.items {
		c[i] = item.text
	}
	c[0] = strings.ToLower(c[0])
	return c, nil
}

func (c command) encode() []byte {
	b := fmt.Appendf(nil, "*%d\r\n", len(c))
	for _, word := range c {
		b = fmt.Appendf(b, "$%d\r\n%s\r\n", len(word), word)
	}
	return b
}

func (c command) is(name, subcommand string) bool {
	return c[0] == name && len(c) > 1 && strings.EqualFold(c[1], subcommand)
}

// firstKey returns the key that a sharding proxy routes c by, if it has one.
func (c command) firstKey() (string, bool) {
	switch c[0] {
	case "eval", "evalsha":
		if len(c) > 3 && c[2] != "0" {
			return c[3], true
		}
	case "get", "set", "del", "exists", "type", "pttl", "pexpire", "zrange", "hget", "hscan", "publish":
		if len(c) > 1 {
			return c[1], true
		}
	}
	return "", false
}

func failure(text string) []byte { return []byte("-" + text + "\r\n") }
