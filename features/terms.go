// Package features turns a shape into the numbers that a model tests: whole
// base terms such as cin, and cross features such as cin*taps/cout.
//
// A feature is a float64 product over a float64 product, each taken from left
// to right, so any language with IEEE arithmetic computes the same bits.
package features

import (
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text/expr"
)

// Term is a whole number that describes a shape.
type Term uint8

// The terms. Their names, not their values, are stored in model files.
const (
	n Term = iota
	groups
	cin
	cout
	c
	m
	h
	w
	oh
	ow
	pixels
	area
	kh
	kw
	taps
	sh
	sw
	stride
	dh
	dw
	dilation
	cin8
	cout8
	cout16
	ow8
	tiles4
	tiles6
	ph // from here on a term can be zero, and so never divides
	pw
	padding
	asymmetry
	transposed
	cinMod8
	coutMod8
	cinMod16
	coutMod16

	// NumTerms is the number of terms; each Term is below it.
	NumTerms = int(iota)
)

var terms = func() (all [NumTerms]expr.Variable) {
	for t, name := range strings.Fields(`n groups cin cout c m h w oh ow pixels area kh kw taps sh sw stride dh dw dilation
		cin8 cout8 cout16 ow8 tiles4 tiles6 ph pw padding asymmetry transposed cin_mod8 cout_mod8 cin_mod16 cout_mod16`) {
		all[t], _ = expr.Conv.Lookup(name)
	}
	return all
}()

// String returns the term's name.
func (t Term) String() string { return terms[t].Name }

// Doc says in a few words what the term measures.
func (t Term) Doc() string { return terms[t].Doc }

// Formula defines the term in 64-bit integer arithmetic (+, -, *, / and %) on
// [conv.Columns], oh, ow and earlier terms. It never divides a negative number.
// It is empty for a term that is itself a column, oh or ow.
func (t Term) Formula() string {
	if terms[t].Formula == (expr.Expr{}) || t == oh || t == ow {
		return ""
	}
	return terms[t].Formula.String()
}

// Positive reports whether the term is at least 1 for every shape.
func (t Term) Positive() bool { return t < ph }

// Values holds every term of one shape.
type Values [NumTerms]float64

// Of returns the terms of a valid shape.
func Of(s conv.Shape) (v Values) {
	v.Set(&s)
	return v
}

// Set is [Of] without the copying, which takes longer than the arithmetic.
func (v *Values) Set(s *conv.Shape) {
	v[n], v[groups] = float64(max(s.N, 1)), float64(max(s.Groups, 1)) // 0 means 1; see [conv.Shape]
	v[c], v[m] = float64(s.C), float64(s.M)
	v[cin], v[cout] = v[c]/v[groups], v[m]/v[groups]
	in, out, height, width := int(v[cin]), int(v[cout]), s.OutH(), s.OutW()
	v[h], v[w], v[area] = float64(s.H), float64(s.W), float64(s.H*s.W)
	v[oh], v[ow], v[pixels] = float64(height), float64(width), float64(height*width)
	v[kh], v[kw], v[taps] = float64(s.KH), float64(s.KW), float64(s.KH*s.KW)
	v[sh], v[sw], v[dh], v[dw] = float64(max(s.SH, 1)), float64(max(s.SW, 1)), float64(max(s.DH, 1)), float64(max(s.DW, 1))
	v[stride], v[dilation] = v[sh]*v[sw], v[dh]*v[dw]
	v[cin8], v[cout8] = float64((in+7)&^7), float64((out+7)&^7)
	v[cout16], v[ow8] = float64((out+15)&^15), float64((width+7)&^7)
	v[tiles4] = float64(((height + 3) / 4) * ((width + 3) / 4))
	v[tiles6] = float64(((height + 5) / 6) * ((width + 5) / 6))
	v[ph], v[pw], v[padding] = float64(s.PH), float64(s.PW), float64(s.PH+s.PW)
	v[asymmetry] = float64(s.ExtraB*s.ExtraB + s.ExtraR*s.ExtraR)
	v[transposed] = 0
	if s.Transposed {
		v[transposed] = 1
	}
	v[cinMod8], v[coutMod8] = float64(in&7), float64(out&7)
	v[cinMod16], v[coutMod16] = float64(in&15), float64(out&15)
}
