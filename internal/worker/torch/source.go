package torch

import (
	"embed"
	"regexp"
	"strings"

	"github.com/convtune/convtune/python"
)

// The modules of this folder run only in bundles, with those of the Python package that they import.
//
//go:embed python/_*.py
var files embed.FS

var ownImport = regexp.MustCompile(`(?m)^from (?:convtune\.|\.)?_([a-z]\w*) import (?:\([^)]*\)|.*)\n`)

// Source returns the private module of that name, whole.
func Source(name string) string {
	text, err := files.ReadFile("python/_" + name + ".py")
	if err != nil {
		text, err = python.Files.ReadFile("convtune/_" + name + ".py")
	}
	if err != nil {
		panic(err) // the names are constants
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n") // Git may have converted them
}

// Export returns the torch export's code. The tree declares Shape and what python/_tree.pyi lists.
func Export(tree string) string {
	b := bundle{"shape": true, "tree": true}
	return b.add("requirements") + "require_torch()\n\n\n" + tree + "\n\n" + b.add("export")
}

// bundle holds the names of the modules that are already in a program of one file.
type bundle map[string]bool

// add returns a module after those that it imports, with neither those imports nor a module that came before.
func (b bundle) add(name string) (code string) {
	if b[name] {
		return ""
	}
	b[name] = true
	for _, match := range ownImport.FindAllStringSubmatch(Source(name), -1) {
		code += b.add(match[1])
	}
	return code + ownImport.ReplaceAllString(Source(name), "") + "\n\n"
}
