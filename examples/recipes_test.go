package examples_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryRecipeInTheManualIsAnExamplesCode(t *testing.T) {
	read := func(file string) string {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		return string(text)
	}
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }

	files, err := filepath.Glob("*/*.go")
	require.NoError(t, err)
	var examples strings.Builder
	for _, file := range files {
		examples.WriteString(words(read(file)))
	}
	recipes := regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(read("../docs/recipes.md"), -1)
	require.NotEmpty(t, recipes)
	for _, recipe := range recipes {
		assert.True(t, strings.Contains(examples.String(), words(recipe[1])), "no example has:\n%s", recipe[1]) //nolint:testifylint // Contains would print all examples
	}
}
