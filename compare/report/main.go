// Command report reads the output of `go test -bench`. It keeps the rows in compare/results.txt, and rewrites their
// tables and charts in docs/benchmarks.md. Benchmarks that were not run keep their figures.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The paths are from this directory.
const page, resultsFile = "../../docs/benchmarks.md", "../results.txt"

// row is one result, from a line such as "BenchmarkLoad/nodes=1/quorlock-2  1  9000 locks/s".
type row struct {
	group, setup, subject string
	metrics               map[string]float64
	text                  string
}

var resultLine = regexp.MustCompile(`(?m)^Benchmark(\w+)/(\S+)/(\S+?)(?:-\d+)?\s+\d+\s+(.*)$`)

func parse(text string) (groups map[string][]row) {
	groups = map[string][]row{}
	for _, m := range resultLine.FindAllStringSubmatch(text, -1) {
		r := row{m[1], m[2], m[3], map[string]float64{}, strings.Join(strings.Fields(m[0]), " ")}
		for pair := range slices.Chunk(strings.Fields(m[4]), 2) {
			r.metrics[pair[len(pair)-1]], _ = strconv.ParseFloat(pair[0], 64)
		}
		groups[r.group] = append(groups[r.group], r)
	}
	return groups
}

// merge returns the rows of earlier, with those of each group that is in fresh replaced.
func merge(earlier string, fresh map[string][]row) string {
	groups := parse(earlier)
	maps.Copy(groups, fresh)
	var text strings.Builder
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		for _, r := range groups[group] {
			text.WriteString(r.text + "\n")
		}
	}
	return text.String()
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
	earlier, err := os.ReadFile(resultsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(os.WriteFile(resultsFile, []byte(merge(string(earlier), groups)), 0o644), os.WriteFile(page, doc, 0o644))
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
