package kernels

import (
	"math"
	"testing"
)

// fence is a signalling NaN: a stray read spoils the output, and any arithmetic
// on it, even adding zero, changes its bits.
const fence = 0x7fa0_beef

// fenced is a buffer amid fence values, between pages that fault where the
// system has them. It either ends right at such a page, or starts off alignment.
type fenced struct {
	data, all []float32
	start     int
	free      func()
}

func newFenced(t testing.TB, n int, atEnd bool) fenced {
	const margin = 67
	all, free := guarded(t, n+2*margin)
	fill(all, math.Float32frombits(fence))
	start := margin
	if atEnd {
		start = len(all) - n
	}
	return fenced{all[start : start+n : start+n], all, start, free}
}

func (f fenced) release(t testing.TB, name string) {
	defer f.free()
	for _, margin := range [][]float32{f.all[:f.start], f.all[f.start+len(f.data):]} {
		for _, v := range margin {
			if math.Float32bits(v) != fence {
				t.Errorf("%s: wrote outside its buffer", name)
				return
			}
		}
	}
}
