// Command report reads the output of `go test -bench` and rewrites the tables and charts of docs/benchmarks.md.
package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const page = "docs/benchmarks.md"

// row is one result, from a line such as "BenchmarkLoad/nodes=1/quorlock-2  1  9000 locks/s".
type row struct {
	group, setup, subject string
	metrics               map[string]float64
}

var resultLine = regexp.MustCompile(`(?m)^Benchmark(\w+)/(\S+)/(\S+?)(?:-\d+)?\s+\d+\s+(.*)$`)

func parse(text string) (groups map[string][]row) {
	groups = map[string][]row{}
	for _, m := range resultLine.FindAllStringSubmatch(text, -1) {
		r := row{m[1], m[2], m[3], map[string]float64{}}
		for pair := range slices.Chunk(strings.Fields(m[4]), 2) {
			r.metrics[pair[len(pair)-1]], _ = strconv.ParseFloat(pair[0], 64)
		}
		groups[r.group] = append(groups[r.group], r)
	}
	return groups
}

func run() error {
	results, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	doc, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	groups := parse(string(results))
	for group, rows := range groups {
		begin, end := []byte("<!-- "+group+" -->\n"), []byte("<!-- end -->")
		before, rest, found := bytes.Cut(doc, begin)
		_, after, closed := bytes.Cut(rest, end)
		if !found || !closed {
			return fmt.Errorf("%s has no place for Benchmark%s", page, group)
		}
		doc = slices.Concat(before, begin, []byte(table(rows)), end, after)
	}
	for _, c := range charts {
		if rows := groups[c.group]; rows != nil {
			if err := c.draw(rows, filepath.Join(filepath.Dir(page), c.file)); err != nil {
				return err
			}
		}
	}
	return os.WriteFile(page, doc, 0o644)
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
