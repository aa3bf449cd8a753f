package overrides

import (
	"embed"
	"fmt"
	"go/format"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/convtune/convtune/internal/worker/torch"
)

//go:embed templates
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{"join": strings.Join}).ParseFS(files, "templates/*"))

// Languages are those that [List.Code] writes.
var Languages = []string{"go", "c", "python"}

// variable is a name that a test or a support rule may use. Its value is in Go's
// syntax, on the fields of the exports' Shape and on earlier variables.
type variable struct{ Name, Value string }

var variables = []variable{
	{"n", "orOne(s.N)"}, {"groups", "orOne(s.Groups)"}, {"c", "s.C"}, {"m", "s.M"}, {"cin", "c / groups"}, {"cout", "m / groups"},
	{"h", "s.H"}, {"w", "s.W"}, {"kh", "s.KH"}, {"kw", "s.KW"}, {"taps", "kh * kw"},
	{"sh", "orOne(s.SH)"}, {"sw", "orOne(s.SW)"}, {"stride", "sh * sw"},
	{"dh", "orOne(s.DH)"}, {"dw", "orOne(s.DW)"}, {"dilation", "dh * dw"},
	{"transposed", "bit(s.Transposed)"}, {"ph", "s.PH"}, {"pw", "s.PW"},
	{"pb", "ph + uneven(s, h, kh, sh, dh, ph, s.OPH, s.ExtraB)"}, {"oph", "s.OPH + transposed*(pb - ph - s.ExtraB)"},
	{"pr", "pw + uneven(s, w, kw, sw, dw, pw, s.OPW, s.ExtraR)"}, {"opw", "s.OPW + transposed*(pr - pw - s.ExtraR)"},
	{"oh", "out(s, h, kh, sh, dh, 2*ph + s.ExtraB - s.OPH)"}, {"ow", "out(s, w, kw, sw, dw, 2*pw + s.ExtraR - s.OPW)"},
	{"pixels", "oh * ow"},
}

// program is a list in one language.
type program struct {
	*List
	Variables []variable
	Guards    []variable // the support rules
	Branches  []branch
	Summary   string
	Shape     string          // Python's
	Uses      map[string]bool // the names of variables and helpers
}

type branch struct {
	Evidence, Default, Use string
	Conditions             []string
}

var (
	name  = regexp.MustCompile(`\b[a-z]\w*`)
	field = regexp.MustCompile(`s\.\w+`)
	// notPlain matches whatever could end, continue or disguise a comment or a string.
	notPlain = regexp.MustCompile(`[^ -~]|[\\?"]`)
)

// Code returns a function from a shape and the default rule's backend to the one to use.
func (l *List) Code(language string) ([]byte, error) {
	p := program{List: l, Uses: map[string]bool{}, Shape: torch.Source("shape"), Summary: l.summary()}
	and := map[bool]string{false: " && ", true: " and "}[language == "python"]
	guards := map[string][]string{}
	for i, backend := range slices.Sorted(maps.Keys(l.Supports)) {
		var conditions []string
		for _, c := range l.Supports[backend] {
			left, op, right := c.Parts()
			conditions = append(conditions, left+" "+op+" "+right)
		}
		if conditions != nil {
			words := name.FindAllString(strings.ToLower(backend), -1)
			guard := variable{"fits_" + strings.Join(words[max(len(words)-1, 0):], ""), strings.Join(conditions, and)}
			if slices.ContainsFunc(p.Guards, func(g variable) bool { return g.Name == guard.Name }) {
				guard.Name += strconv.Itoa(i)
			}
			p.Guards, guards[backend] = append(p.Guards, guard), []string{guard.Name}
			p.use(guard.Value)
		}
	}
	for _, e := range l.Exceptions {
		for _, backend := range []string{e.Default, e.Use} {
			if notPlain.MatchString(backend) {
				return nil, fmt.Errorf(`code cannot name the backend %.70q: rename it in printable ASCII, without \, ? or "`, backend)
			}
		}
		b := branch{e.evidence(), strconv.Quote(e.Default), strconv.Quote(e.Use), slices.Clone(guards[e.Use])}
		for _, t := range e.Tests {
			b.Conditions = append(b.Conditions, t.String())
			p.use(t.String())
		}
		p.Branches = append(p.Branches, b)
	}
	p.declare(language)
	var text strings.Builder
	if err := templates.ExecuteTemplate(&text, language+".tmpl", p); err != nil || language != "go" {
		return []byte(text.String()), err
	}
	return format.Source([]byte(text.String()))
}

func (p *program) use(expression string) {
	for _, word := range name.FindAllString(expression, -1) {
		p.Uses[word] = true
	}
}

// declare lists the variables that are used, each after those that it needs.
func (p *program) declare(language string) {
	for _, v := range slices.Backward(variables) {
		if !p.Uses[v.Name] {
			continue
		}
		if language != "go" {
			v.Value = field.ReplaceAllStringFunc(v.Value, func(f string) string { return strings.ToLower(strings.Replace(f, "Extra", "extra_", 1)) })
		}
		for pattern, replacement := range translations[language] {
			v.Value = regexp.MustCompile(pattern).ReplaceAllString(v.Value, replacement)
		}
		p.use(field.ReplaceAllString(v.Value, ""))
		p.Variables = slices.Insert(p.Variables, 0, v)
	}
}

var translations = map[string]map[string]string{
	"go":     {`orOne\((.*)\)`: "max($1, 1)"},
	"c":      {`orOne\((.*)\)`: "$1 ? $1 : 1", `bit\((.*)\)`: "$1", `(out|uneven)\(`: "override_$1("},
	"python": {`orOne\((.*)\)`: "$1 or 1", `bit\(`: "int(", `out\(s, (.).*`: "s.out_$1()", `uneven\(.*, (.*)\)`: "$1", " / ": " // "},
}

func (l *List) summary() string {
	h := l.HeldOut
	text := fmt.Sprintf("Exceptions to the default rule of profile %s. On %d unseen shapes: %.3f times as fast, and %d slower by over 10%%.",
		l.Profile, h.Shapes, h.Geomean, h.Slower)
	if !l.IsDefault() {
		text += " They are for " + l.Describe() + "."
	}
	if l.Inferred != nil {
		text += " Check the support rules of " + strings.Join(l.Inferred, " and ") + ", which are inferred from their times."
	}
	return notPlain.ReplaceAllString(text, "_")
}

func (e Exception) evidence() string {
	if h := e.HeldOut; h.Shapes > 0 {
		return fmt.Sprintf("unseen shapes: %d, speed-up %.2f, worst slowdown %.2f", h.Shapes, h.Geomean, h.Worst)
	}
	return "no unseen shape has tested this"
}
