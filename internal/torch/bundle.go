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
	importLine = regexp.MustCompile(`(?m)^(import|from) (\w+).*\n`)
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
	var plain, named []string // "import x" and "from x import y"
	var body strings.Builder
	for _, text := range sources {
		text = docstring.ReplaceAllString(text, "")
		for _, match := range importLine.FindAllStringSubmatch(text, -1) {
			switch siblings, _ := fs.Glob(files, "python/"+match[2]+".py*"); {
			case siblings != nil:
			case match[1] == "import":
				plain = append(plain, match[0])
			default:
				named = append(named, match[0])
			}
		}
		body.WriteString("\n\n" + strings.TrimLeft(importLine.ReplaceAllString(text, ""), "\n"))
	}
	slices.Sort(plain)
	slices.Sort(named)
	return strings.Join(slices.Compact(append(plain, named...)), "") + body.String()
}
