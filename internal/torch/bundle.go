package torch

import (
	"embed"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

//go:embed python/*.py python/*.pyi
var files embed.FS

var (
	docstring  = regexp.MustCompile(`^(?s)""".*?"""\n`)
	importLine = regexp.MustCompile(`(?m)^(?:import|from) (\w+).*\n`)
)

// Runtime returns the Python that makes a torch export out of a Python export,
// as its imports and the rest. It needs what python/tree.pyi declares.
func Runtime() (imports, body string) { return bundle("shape", "backends", "layer", "optimize") }

// bundle joins modules into one, dropping their docstrings and their imports of
// each other. Every import must fit on a line.
func bundle(modules ...string) (imports, body string) {
	var lines []string
	for _, module := range modules {
		text := docstring.ReplaceAllString(source(module), "")
		for _, match := range importLine.FindAllStringSubmatch(text, -1) {
			if siblings, _ := fs.Glob(files, "python/"+match[1]+".py*"); siblings == nil {
				lines = append(lines, match[0])
			}
		}
		body += "\n\n" + strings.TrimLeft(importLine.ReplaceAllString(text, ""), "\n")
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), ""), body
}

func source(module string) string {
	text, err := files.ReadFile("python/" + module + ".py")
	if err != nil {
		panic(err) // the names are constants
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}
