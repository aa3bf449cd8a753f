// Package codegen writes functions of a shape in Go, C and Python. A caller
// builds a function's body from the statements that a [File] prints, and the
// language's template adds the Shape type and the helpers that the body uses.
package codegen

import (
	"embed"
	"fmt"
	"go/format"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/convtune/convtune/internal/worker/torch"
	"github.com/convtune/convtune/profile"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").
	Funcs(template.FuncMap{"upper": strings.ToUpper, "module": torch.Source}).ParseFS(templateFiles, "templates/*"))

// File is one generated file. Templates read its exported fields.
type File struct {
	Language
	Function string // "select" or "override"
	Backends []*Backend
	Answers  []Answer // looked up before Body runs
	Body     []string
	Uses     map[string]bool // the names that printed expressions have read, and "floor" if one rounds down
}

// Backend is a backend as code names it.
type Backend struct {
	profile.Backend
	Value, Quoted   string // its constant, and its name as a string literal
	Fits, Condition string // the name and the body of the function that holds its rule
}

// Answer is a shape's literal and a backend's constant.
type Answer struct{ Shape, Value string }

// NewFile starts a file that declares a function, and each backend's rule.
func NewFile(l Language, function string, backends []profile.Backend) *File {
	f := &File{Language: l, Function: function, Uses: map[string]bool{}}
	taken := map[string]bool{"shape": true, "backend": true, "select": true, "none": true}
	for _, b := range backends {
		value, fits := l.names(b.Name, identifier(b.Name, taken))
		f.Backends = append(f.Backends, &Backend{b, value, l.Quote(b.Name), fits, f.Rule(b.Rule)})
	}
	return f
}

// Backend returns nil for one that the file does not have.
func (f *File) Backend(name string) *Backend {
	if i := slices.IndexFunc(f.Backends, func(b *Backend) bool { return b.Name == name }); i >= 0 {
		return f.Backends[i]
	}
	return nil
}

// ReadsEnds reports whether the code reads the padding at the ends, which must then be canonical.
func (f *File) ReadsEnds() bool {
	return len(f.Answers) > 0 || f.Uses["extra_b"] || f.Uses["extra_r"] || f.Uses["oph"] || f.Uses["opw"]
}

// Code returns all of the file that follows its [Language.Header].
func (f *File) Code() (string, error) {
	var text strings.Builder
	if err := templates.ExecuteTemplate(&text, f.name+".tmpl", f); err != nil || f.name != "go" {
		return text.String(), err
	}
	code, err := format.Source([]byte(text.String()))
	return string(code), err
}

// If returns the lines of a conditional statement.
func (l Language) If(condition string, body ...string) []string {
	lines := []string{fmt.Sprintf(l.ifOpen, condition)}
	for _, line := range body {
		lines = append(lines, "    "+line)
	}
	return append(lines, l.ifClose...)
}

var word = regexp.MustCompile(`[a-z0-9]+`)

// identifier splits a name into lower-case words that make an identifier in any
// language. However they are joined, it differs from those taken, and joins them.
func identifier(name string, taken map[string]bool) []string {
	base := word.FindAllString(strings.ToLower(name), -1)
	if len(base) == 0 || base[0][0] <= '9' {
		base = slices.Insert(base, 0, "backend")
	}
	words := base
	for n := 2; taken[strings.Join(words, "")]; n++ {
		words = append(slices.Clip(base), strconv.Itoa(n))
	}
	taken[strings.Join(words, "")] = true
	return words
}
