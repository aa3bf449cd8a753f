package overrides

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/formats/codegen"
	"github.com/convtune/convtune/profile"
)

// Languages are those that [List.Code] writes.
var Languages = []string{"go", "c", "python"}

// Code returns a function from a shape and the default rule's backend to the one to use.
func (l *List) Code(language string) ([]byte, error) {
	lang := map[string]codegen.Language{"go": codegen.Go("overrides"), "c": codegen.C("override"), "python": codegen.Python}[language]
	var named []profile.Backend
	for _, name := range slices.Sorted(maps.Keys(l.Supports)) {
		named = append(named, profile.Backend{Name: name, Rule: l.Supports[name]})
	}
	f := codegen.NewFile(lang, "override", l.profile.Operator, named)
	tested := l.terms.Feature(nil, nil)
	all := func(tests []Test, conditions ...string) string {
		for _, t := range tests {
			conditions, tested.Num = append(conditions, f.Local(t.String())), slices.Concat(tested.Num, t.Num, t.Den)
		}
		return strings.Join(conditions, f.And)
	}
	within := func(bounds []Test, body ...string) []string {
		if len(bounds) == 0 {
			return body
		}
		return append([]string{f.Comment("only within the range that was timed")}, f.If(all(bounds), body...)...)
	}
	var branches []string
	for _, e := range l.Exceptions {
		use, conditions := f.Backend(e.Use), []string{fmt.Sprintf(f.Same, "current", f.Quote(e.Default))}
		if len(use.Rule) > 0 {
			conditions = append(conditions, fmt.Sprintf(f.Call, use.Fits))
		}
		h := e.HeldOut
		body := within(e.Within, fmt.Sprintf(f.Return, use.Quoted))
		evidence := f.Comment(fmt.Sprintf("unseen shapes: %d, speed-up %.2f, worst slowdown %.2f", h.Shapes, h.Geomean, h.Worst))
		branches = append(branches, f.If(all(e.Tests, conditions...), append([]string{evidence}, body...)...)...)
	}
	branches = within(l.Within, branches...)
	for t, used := range codegen.TermsOf(tested) {
		if used {
			f.Body = append(f.Body, f.Declare(features.Term(t), f.Integers))
		}
	}
	f.Body = append(append(f.Body, branches...), fmt.Sprintf(f.Return, "current"))
	code, err := f.Code()
	return []byte(l.header(lang) + code), err
}

func (l *List) header(lang codegen.Language) string {
	p := l.profile
	p.Backends = slices.Clone(p.Backends)
	for i, b := range p.Backends {
		p.Backends[i].Inferred = slices.Contains(l.Inferred, b.Name)
	}
	notes := []codegen.Note{{Label: "Result", Value: "no exceptions, so the default rule stands"}}
	if h := l.HeldOut; len(l.Exceptions) > 0 {
		notes[0].Value = fmt.Sprintf("%.3f times as fast as the default rule on %d unseen shapes; %d slower by over 10%%", h.Geomean, h.Shapes, h.Slower)
		notes = append(notes, codegen.Note{Label: "Bounds", Value: l.Bounds.String()})
	}
	for _, warning := range l.Warnings() {
		notes = append(notes, codegen.Note{Label: "Warning", Value: warning})
	}
	return lang.Header(p, notes...)
}
