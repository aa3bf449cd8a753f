package kernels

import (
	"math"
	"testing"
)

// fenced is a buffer of NaNs amid more NaNs, between pages that fault where the
// system has them. It either ends right at such a page, or starts off alignment.
type fenced struct {
	data, all []float32
	start     int
	free      func()
}

func newFenced(t testing.TB, n int, atEnd bool) fenced {
	const margin = 67
	all, free := guarded(t, n+2*margin)
	fillNaN(all)
	start := margin
	if atEnd {
		start = len(all) - n
	}
	return fenced{all[start : start+n : start+n], all, start, free}
}

func (f fenced) release(t testing.TB, name string) {
	defer f.free()
	for _, fence := range [][]float32{f.all[:f.start], f.all[f.start+len(f.data):]} {
		for _, v := range fence {
			if !math.IsNaN(float64(v)) {
				t.Errorf("%s: wrote outside its buffer", name)
				return
			}
		}
	}
}
