package overrides

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/formats/codegen"
)

// Languages are those that [List.Code] writes.
var Languages = []string{"go", "c", "python"}

// Code returns a function from a shape and the default rule's backend to the one to use.
func (l *List) Code(language string) ([]byte, error) {
	lang := map[string]codegen.Language{"go": codegen.Go("overrides"), "c": codegen.C("override"), "python": codegen.Python}[language]
	p := l.profile
	p.Backends = slices.Clone(p.Backends)
	for i, b := range p.Backends {
		p.Backends[i].Rule, p.Backends[i].Inferred = l.Supports[b.Name], slices.Contains(l.Inferred, b.Name)
	}
	f := codegen.NewFile(lang, "override", p.Backends)
	var tested features.Feature
	var branches []string
	for _, e := range l.Exceptions {
		use, conditions := f.Backend(e.Use), []string{fmt.Sprintf(f.Same, "current", f.Quote(e.Default))}
		if len(use.Rule) > 0 {
			conditions = append(conditions, fmt.Sprintf(f.Call, use.Fits))
		}
		for _, t := range e.Tests {
			conditions, tested.Num = append(conditions, t.String()), slices.Concat(tested.Num, t.Num, t.Den)
		}
		branches = append(branches, f.If(strings.Join(conditions, f.And), f.Comment(e.evidence()), fmt.Sprintf(f.Return, use.Quoted))...)
	}
	for t, used := range codegen.TermsOf(tested) {
		if used {
			f.Body = append(f.Body, f.Declare(features.Term(t), f.Integers))
		}
	}
	f.Body = append(append(f.Body, branches...), fmt.Sprintf(f.Return, "current"))
	code, err := f.Code()
	h := l.HeldOut
	result := fmt.Sprintf("%.3f times as fast as the default rule on %d unseen shapes; %d slower by over 10%%", h.Geomean, h.Shapes, h.Slower)
	return []byte(f.Header(p, codegen.Note{Label: "Result", Value: result}) + code), err
}

func (e Exception) evidence() string {
	if h := e.HeldOut; h.Shapes > 0 {
		return fmt.Sprintf("unseen shapes: %d, speed-up %.2f, worst slowdown %.2f", h.Shapes, h.Geomean, h.Worst)
	}
	return "no unseen shape has tested this"
}
