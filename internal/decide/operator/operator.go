// Package operator is what the tuner, the learner and the resolver know of an operator.
// Convolution is built in, and any other is made from its declaration.
package operator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/profile"
)

// Operator never changes, so goroutines may share it. Apart from Normalize, its
// methods take only canonical shapes of its own.
type Operator interface {
	// Terms are what a model's features are made of.
	Terms() *features.Vocabulary

	// Parse reads a shape as a user writes it. Its errors wrap [conv.ErrShape], as do those of Normalize.
	Parse(text string) (profile.Shape, error)
	// Normalize checks a shape, and returns its canonical form.
	Normalize(profile.Shape) (profile.Shape, error)

	// Work counts the arithmetic of a call, in multiply-adds or the like.
	Work(profile.Shape) float64
	// Bytes is the size of a call's tensors, or 0 if that is unknown.
	Bytes(profile.Shape) int64
	// Cost is a rough time of a call before any is measured, in the units of Work.
	Cost(profile.Shape) float64
	// Coordinates place a shape so that the sum of their differences counts the doublings that part it from another.
	Coordinates(profile.Shape) []float32

	// Fuzzer draws shapes within bounds, such as M=1..64,work=..1e6.
	Fuzzer(seed uint64, bounds string) (Fuzzer, error)
}

// Fuzzer draws valid shapes, and never the same one twice. Its errors wrap [fuzzer.ErrExhausted].
type Fuzzer interface {
	Next() (profile.Shape, error)
	// Near draws one like s, of another size.
	Near(s profile.Shape) (profile.Shape, error)
}

// For returns the operator of a declaration that has been checked. That of nil is [Conv].
func For(declaration *profile.Operator) Operator {
	if declaration == nil {
		return Conv
	}
	return newDeclared(declaration)
}

// Check reports a flaw in a declaration or its backends, or that the settings name another operator.
func Check(s profile.Settings, declaration *profile.Operator, backends ...profile.Backend) error {
	if name := workload.Of(s).Operator; name != Name(declaration) || name == workload.Conv && declaration != nil {
		return fmt.Errorf("the settings name the operator %.40q, but the declaration is of %.200s", name, Describe(declaration))
	}
	return cmp.Or(workload.CheckOperator(s.Operator), declaration.Check(backends...))
}

// Same reports whether two declarations are of one operator, whose shapes mean the same.
// Their ranges, work and rules may differ, as those of a worker's versions do.
func Same(a, b *profile.Operator) bool {
	return a == b || Name(a) == Name(b) && slices.Equal(a.FieldNames(), b.FieldNames())
}

// Name returns that of a declaration, which is nil for convolution.
func Name(declaration *profile.Operator) string {
	if declaration == nil {
		return workload.Conv
	}
	return declaration.Name
}

// Describe returns text such as matmul(M,N,K).
func Describe(declaration *profile.Operator) string {
	return Name(declaration) + "(" + strings.Join(declaration.FieldNames(), ",") + ")"
}

// Accept is [Operator.Normalize] for a decision, which has no time to check a convolution again.
func Accept(op Operator, s profile.Shape) (profile.Shape, error) {
	if _, isConv := s.(conv.Shape); isConv && op == Conv {
		return s, nil
	}
	return op.Normalize(s)
}

// Normalize returns the layers with canonical shapes.
func Normalize(op Operator, layers []profile.Layer) ([]profile.Layer, error) {
	normal := make([]profile.Layer, len(layers))
	for i, l := range layers {
		s, err := op.Normalize(l.Key())
		if err != nil {
			return nil, fmt.Errorf("layer %d, %.200v: %w", i, l.Key(), err)
		}
		normal[i] = l.For(s)
	}
	return normal, nil
}

// ParseRanges reads fields such as M=1..4096,N=1..,K. An end that is left open is at [profile.FieldLimit].
func ParseRanges(list string) (fields []profile.Field, err error) {
	for item := range strings.SplitSeq(list, ",") {
		name, span, ranged := strings.Cut(item, "=")
		f := profile.Field{Name: strings.TrimSpace(name), Min: -profile.FieldLimit, Max: profile.FieldLimit}
		if ranged {
			if f.Min, f.Max, err = text.ParseRange(span, f.Min, f.Max); err != nil {
				return nil, fmt.Errorf("field %.70q: %w", item, err)
			}
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// FormatRanges is the inverse of [ParseRanges].
func FormatRanges(fields []profile.Field) string {
	items := make([]string, len(fields))
	for i, f := range fields {
		items[i] = f.String()
	}
	return strings.Join(items, ",")
}

// Encoded is a shape in JSON that is read again. Its two keys are those of a
// [profile.Sample], since the text alone may be a convolution's or another operator's.
type Encoded struct {
	Shape  conv.Shape     `json:"shape,omitzero"`
	Fields profile.Fields `json:"fields,omitzero"`
}

// Encode is the inverse of [Encoded.Key].
func Encode(s profile.Shape) (e Encoded) {
	e.Shape, e.Fields = profile.Split(s)
	return e
}

// Key returns the shape, or nil if there was none.
func (e Encoded) Key() profile.Shape {
	if e == (Encoded{}) {
		return nil
	}
	return profile.Join(e.Shape, e.Fields)
}
