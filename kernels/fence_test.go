package kernels

import (
	"math"
	"slices"
	"testing"
)

// fence is a signalling NaN: a stray read spoils the output, and any arithmetic
// on it, even adding zero, changes its bits.
const fence = 0x7fa0_beef

// fenced is a buffer amid fence values, between pages that fault where the
// system has them. It either ends right at such a page, or starts off alignment.
type fenced struct {
	*operand
	data, all []float32
	free      func()
}

func newFenced(t testing.TB, o *operand, atEnd bool) fenced {
	const margin = 67
	all, free := guarded(t, o.length+2*margin)
	fill(all, math.Float32frombits(fence))
	start := margin
	if atEnd {
		start = len(all) - o.length
	}
	return fenced{o, all[start : start+o.length : start+o.length], all, free}
}

// runs yields the operand's own elements, leaving out the other channels of a wider tensor.
func (f fenced) runs(yield func([]float32) bool) {
	if f.own == f.Total {
		yield(f.data)
		return
	}
	for pixel := range slices.Chunk(f.data, f.Total) {
		yield(pixel[f.First:][:f.own])
	}
}

func (f fenced) set(values []float32) {
	for run := range f.runs {
		values = values[copy(run, values):]
	}
}

func (f fenced) get() (values []float32) {
	for run := range f.runs {
		values = append(values, run...)
	}
	return values
}

func (f fenced) release(t testing.TB, name string) {
	defer f.free()
	for run := range f.runs {
		fill(run, math.Float32frombits(fence))
	}
	if slices.ContainsFunc(f.all, func(v float32) bool { return math.Float32bits(v) != fence }) {
		t.Errorf("%s: wrote outside the %s", name, f.name)
	}
}
