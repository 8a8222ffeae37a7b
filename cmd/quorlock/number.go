package main

import (
	"errors"
	"strconv"
	"strings"
)

// number is a flag that takes a count. pflag's own would read 010 as eight.
type number struct {
	value int
	given bool
}

func (n *number) Set(text string) error {
	value, err := strconv.Atoi(strings.TrimFunc(text, invisible))
	if err != nil || value < 0 {
		return errors.New("write a whole number that is not negative")
	}
	n.value, n.given = value, true
	return nil
}

func (*number) Type() string { return "N" }

// String is empty until the flag is given, so that help shows no default.
func (n *number) String() string {
	if !n.given {
		return ""
	}
	return strconv.Itoa(n.value)
}
