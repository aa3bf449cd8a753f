package features

import (
	"slices"
	"strconv"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

// Vocabulary is the terms of one operator. A [Term] is a place in it, and the
// methods of Term itself speak of [Conv]. It never changes.
type Vocabulary struct {
	terms    []expr.Variable // the positive ones come first
	positive int
	scope    *expr.Scope // in which every term has its name
}

// Conv is the vocabulary of a convolution.
var Conv = &Vocabulary{terms[:], int(ph), expr.Conv}

// NewVocabulary derives terms from an operator's fields: each field, the work if
// that is declared, and as many as there is room for of those that products can't give.
// A nil operator is convolution. Model files name these terms, so they must not change.
func NewVocabulary(o *profile.Operator) *Vocabulary {
	if o == nil {
		return Conv
	}
	fields := o.Scope().Variables
	var derived []expr.Variable
	var names []string
	for _, f := range fields {
		names = append(names, f.Name)
	}
	derive := func(base, doc, formula string, low, high int64) {
		name := base
		for n := 2; slices.Contains(names, name); n++ {
			name = base + strconv.Itoa(n)
		}
		if e, err := expr.Parse(formula, nil); err == nil && len(names) < NumTerms {
			names, derived = append(names, name), append(derived, expr.Variable{Name: name, Doc: doc, Formula: e, Min: low, Max: high})
		}
	}
	if o.Work != (conv.Expression{}) {
		derive("work", "the operator's work", "min(max("+o.Work.String()+",1),4503599627370496)", 1, 1<<52)
	}
	for _, f := range fields {
		if f.Min <= 0 && f.Max > 1 { // so that it can be a factor
			derive(f.Name+"_from1", f.Doc+", counted from 1", f.Name+"+"+strconv.FormatInt(1-f.Min, 10), 1, f.Max+1-f.Min)
		}
	}
	for _, size := range []int64{8, 16} {
		for _, f := range fields {
			if number := strconv.FormatInt(size, 10); f.Min >= 0 && f.Max > 2*size {
				derive(f.Name+"_mod"+number, f.Doc+" past the last multiple of "+number, f.Name+"%"+number, 0, size-1)
			}
		}
	}
	all := slices.Concat(fields, derived)
	v := &Vocabulary{scope: expr.NewScope(all)}
	v.terms = slices.DeleteFunc(slices.Clone(all), func(t expr.Variable) bool { return t.Min < 1 })
	v.positive = len(v.terms)
	v.terms = append(v.terms, slices.DeleteFunc(slices.Clone(all), func(t expr.Variable) bool { return t.Min >= 1 })...)
	return v
}

// Len returns the number of terms, which is at most [NumTerms].
func (v *Vocabulary) Len() int { return len(v.terms) }

// Name returns a term's name.
func (v *Vocabulary) Name(t Term) string { return v.terms[t].Name }

// Doc says in a few words what a term measures.
func (v *Vocabulary) Doc(t Term) string { return v.terms[t].Doc }

// Scope defines every term. It is for convtune's own packages.
func (v *Vocabulary) Scope() *expr.Scope { return v.scope }

// Positive reports whether a term is at least 1 for every shape. Those come before the others.
func (v *Vocabulary) Positive(t Term) bool { return int(t) < v.positive }

// Feature returns the product of num over the product of den.
func (v *Vocabulary) Feature(num, den []Term) Feature {
	if v == Conv {
		v = nil // so that it equals a literal
	}
	return Feature{num, den, v}
}

// Of returns the terms of a valid shape.
func (v *Vocabulary) Of(s profile.Shape) (values Values) {
	v.Set(&values, s)
	return values
}

// Set gives values the terms of a valid shape, and 1 in the places that are left.
func (v *Vocabulary) Set(values *Values, s profile.Shape) {
	if c, ok := s.(conv.Shape); ok {
		values.Set(&c) // the same formulas, compiled
		return
	}
	fields := make([]int64, 0, NumTerms)
	for _, field := range s.Values() {
		fields = append(fields, int64(field))
	}
	for t := range values {
		if values[t] = 1; t < len(v.terms) {
			values[t] = float64(v.scope.Value(v.terms[t].Name, fields))
		}
	}
}
