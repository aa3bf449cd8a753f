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

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/internal/worker/torch"
	"github.com/convtune/convtune/profile"
)

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").
	Funcs(template.FuncMap{"upper": strings.ToUpper, "join": strings.Join, "module": torch.Source}).ParseFS(templateFiles, "templates/*"))

// File is one generated file. Templates read its exported fields.
type File struct {
	Language
	Function string // "select" or "override"
	Operator string // and its Fields, unless it is convolution
	Fields   []Field
	Backends []*Backend
	Body     []string        // of override, or of the function that gives select one of the Rankings
	Uses     map[string]bool // the variables that printed expressions have read, and the helpers that they call

	// Only for select.
	Answers                    []Answer   // are looked up before Body runs
	Rankings                   [][]string // of constants, all of one length
	Rules, Guesses, Workspaces []Case

	byName          map[string]*Backend
	terms           *features.Vocabulary
	scope           *expr.Scope
	locals, members map[string]string // by the scope's names; nil for convolution
}

// Backend is a backend as code names it.
type Backend struct {
	profile.Backend
	Value, Quoted string   // its constant, and its name as a string literal
	Fits          string   // the function that holds its rule, in override
	FitsBody      []string // that function's statements

	Kernel string           // as a string literal
	Values map[string]int64 // of its parameters, by string literal
}

// Answer is a shape's literal and a backend's constant.
type Answer struct{ Shape, Value string }

// Case is the statements that some backends share in a switch.
type Case struct{ Values, Body []string }

// NewFile starts a file that declares a function, and what it must know of each backend.
func NewFile(l Language, function string, op *profile.Operator, backends []profile.Backend) *File {
	f := &File{Language: l, Function: function, Uses: map[string]bool{}, byName: map[string]*Backend{}, terms: features.NewVocabulary(op)}
	if f.scope = f.terms.Scope(); op != nil {
		f.nameFields(op)
	}
	taken := map[string]bool{"shape": true, "backend": true, "select": true, "rank": true, "none": true}
	for _, given := range backends {
		kernel, values := profile.SplitName(given.Name)
		b := &Backend{Backend: given, Quoted: l.Quote(given.Name), Kernel: l.Quote(kernel), Values: map[string]int64{}}
		for name, v := range values {
			b.Values[l.Quote(name)] = v
		}
		b.Value, b.Fits = l.names(b.Name, identifier(b.Name, taken))
		if function == "override" {
			b.FitsBody = f.returnRule(b.Rule)
		}
		f.Backends, f.byName[b.Name] = append(f.Backends, b), b
	}
	if function == "select" {
		f.addCases()
	}
	return f
}

// addCases writes each distinct rule and workspace once.
func (f *File) addCases() {
	type key struct {
		cases *[]Case
		text  string
	}
	index := map[key]int{}
	add := func(cases *[]Case, b *Backend, text string, body func() []string) {
		i, seen := index[key{cases, text}]
		if !seen {
			i, index[key{cases, text}] = len(*cases), len(*cases)
			*cases = append(*cases, Case{Body: body()})
		}
		(*cases)[i].Values = append((*cases)[i].Values, b.Value)
	}
	addRule := func(cases *[]Case, b *Backend, rule conv.Rule) {
		if len(rule) > 0 {
			sorted := slices.SortedFunc(slices.Values(rule), func(a, b conv.Condition) int { return strings.Compare(a.String(), b.String()) })
			add(cases, b, fmt.Sprintf("%q", sorted), func() []string { return f.returnRule(rule) })
		}
	}
	for _, b := range f.Backends {
		declared, guessed := b.Conditions()
		addRule(&f.Rules, b, declared)
		addRule(&f.Guesses, b, guessed)
		if size := expr.Expr(b.Workspace); size != (expr.Expr{}) {
			add(&f.Workspaces, b, size.String(), func() []string { return f.returning(size, f.scope.Number) })
		}
	}
}

// Backend returns nil for one that the file does not have.
func (f *File) Backend(name string) *Backend { return f.byName[name] }

// Configurations returns the backends that have parameters.
func (f *File) Configurations() []*Backend {
	return slices.DeleteFunc(slices.Clone(f.Backends), func(b *Backend) bool { return len(b.Values) == 0 })
}

// ReadsEnds reports whether the code reads the padding at the ends, which must then be canonical.
func (f *File) ReadsEnds() bool {
	return len(f.Answers) > 0 || f.Uses["pb"] || f.Uses["pr"] || f.Uses["oph"] || f.Uses["opw"]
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
	_, params := profile.SplitName(name)
	if params != nil {
		name = strings.ReplaceAll(name, "=-", "=minus")
	}
	base := word.FindAllString(strings.ToLower(name), -1)
	if len(base) == 0 || base[0][0] <= '9' {
		base = slices.Insert(base, 0, "backend")
	}
	for n, words := 2, base; ; n, words = n+1, append(slices.Clip(base), strconv.Itoa(n)) {
		if params != nil {
			words = keepNumbersApart(words)
		}
		if camel, snake := strings.Join(words, ""), strings.Join(words, "_"); !taken[camel] && !taken[snake] {
			taken[camel], taken[snake] = true, true
			return words
		}
	}
}

// keepNumbersApart makes k1=16 one word, k1_16, which Go would otherwise spell K116.
func keepNumbersApart(words []string) (apart []string) {
	for i, word := range words {
		if i > 0 && word[0] <= '9' && words[i-1][len(words[i-1])-1] <= '9' {
			apart[len(apart)-1] += "_" + word
		} else {
			apart = append(apart, word)
		}
	}
	return apart
}
