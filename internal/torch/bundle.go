package torch

import (
	"embed"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
)

//go:embed python/*.py python/*.pyi
var files embed.FS

var (
	docstring  = regexp.MustCompile(`^(?s)""".*?"""\n`)
	importLine = regexp.MustCompile(`(?m)^(?:from (\S+) )?import (.*)\n`)
)

// Module returns the source of python/NAME.py.
func Module(name string) string {
	text, err := files.ReadFile("python/" + name + ".py")
	if err != nil {
		panic(err) // the names are constants
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// Bundle joins Python modules into one. It drops their docstrings and their
// imports of each other, and gathers the other imports, which must each fit on
// a line, at the top.
func Bundle(sources ...string) string {
	var head []string
	names := map[string][]string{} // by the module that they come from
	var body strings.Builder
	for _, text := range sources {
		text = docstring.ReplaceAllString(text, "")
		for _, match := range importLine.FindAllStringSubmatch(text, -1) {
			from, what := match[1], match[2]
			if from == "" {
				head = append(head, match[0])
			} else if siblings, _ := fs.Glob(files, "python/"+from+".py*"); siblings == nil {
				names[from] = append(names[from], strings.Split(what, ", ")...)
			}
		}
		body.WriteString("\n\n" + strings.TrimLeft(importLine.ReplaceAllString(text, ""), "\n"))
	}
	head = distinct(head)
	for _, from := range slices.Sorted(maps.Keys(names)) {
		head = append(head, "from "+from+" import "+strings.Join(distinct(names[from]), ", ")+"\n")
	}
	return strings.Join(head, "") + body.String()
}

func distinct(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
