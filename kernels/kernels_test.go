package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/reference"
	"github.com/convtune/convtune/profile"
)

const tolerance = 1e-4 // of the largest output

// example is a convolution with random tensors and its expected output.
type example struct {
	shape              conv.Shape
	layout             conv.Layout
	src, weights, bias []float32
	residual           []float32
	want               map[int]float64 // by index; a sample if the layer is large
	largest            float64
}

func randomFloats(r *rand.Rand, n int) []float32 {
	v := make([]float32, n)
	for i := range v {
		v[i] = 2*r.Float32() - 1
	}
	return v
}

func newExample(r *rand.Rand, s conv.Shape, layout conv.Layout) example {
	e := example{
		shape: s, layout: layout, want: map[int]float64{},
		src: randomFloats(r, s.InputLen()), weights: randomFloats(r, s.WeightLen()), bias: randomFloats(r, s.M),
		residual: randomFloats(r, s.OutputLen()),
	}
	if share := float32(r.IntN(4)) / 3; r.IntN(2) == 0 {
		for i := range e.src {
			if r.Float32() < share {
				e.src[i] = 0
			}
		}
	}
	at := func(v []float32) func(int) float32 { return func(i int) float32 { return v[i] } }
	p := reference.Problem{Shape: s, Layout: layout, Input: at(e.src), Weight: at(e.weights), Bias: at(e.bias)}
	n := s.OutputLen()
	samples := min(n, 20000, max(500, 2_000_000*s.M/s.WeightLen()))
	for i := range samples {
		if samples < n && i > 0 {
			i = n - 1 - r.IntN(n)*min(i-1, 1) // both ends, then anywhere
		}
		e.want[i] = p.At(i)
		e.largest = max(e.largest, math.Abs(e.want[i]))
	}
	return e
}

// variant is one way to run an example.
type variant struct {
	target
	Options
	activate func(float64) float64 // nil for none
	residual residualKind
	atEnd    bool // the tensors end at a page that faults
}

type residualKind int

const (
	noResidual residualKind = iota
	separateResidual
	residualInPlace
)

// activations pairs each activation with its definition.
var activations = []struct {
	Activation
	want func(x float64) float64
}{
	{ReLU(), func(x float64) float64 { return max(x, 0) }},
	{Clamp(-0.5, 1.25), func(x float64) float64 { return min(max(x, -0.5), 1.25) }},
	{LeakyReLU(0.125), func(x float64) float64 { return max(x, x/8) }},
	{HardSwish(), func(x float64) float64 { return x * min(max(x+3, 0), 6) / 6 }},
	{SiLU(), func(x float64) float64 { return x / (1 + math.Exp(-x)) }},
	{GELU(), func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }},
}

func plain(set *simd.Set, threads int) variant {
	return variant{target: target{set: set, caches: detectCaches()}, Options: Options{Threads: threads}, atEnd: true}
}

func (e example) randomVariant(r *rand.Rand, set *simd.Set) variant {
	v := plain(set, 1+r.IntN(3))
	v.atEnd, v.residual, v.Sparse = r.IntN(2) == 0, residualKind(r.IntN(3)), r.IntN(2) == 0
	if r.IntN(2) == 0 { // small shapes are then divided as finely as large ones are
		v.caches = caches{l1: 256, l2: 2048, l3: 4096}
	}
	if i := r.IntN(len(activations) + 2); i < len(activations) {
		v.Activation, v.activate = activations[i].Activation, activations[i].want
	}
	within := func(channels int) Channels {
		if first := r.IntN(5); e.layout == conv.NHWC && r.IntN(2) == 0 {
			return Channels{first, first + channels + r.IntN(5)}
		}
		return Channels{}
	}
	v.Input, v.Output = within(e.shape.C), within(e.shape.M)
	if v.residual == separateResidual {
		v.Residual = within(e.shape.M)
	}
	return v
}

// check runs one backend on fenced buffers, and returns its relative error.
func (e example) check(t testing.TB, b Backend, v variant) float64 {
	t.Helper()
	v.Layout = e.layout
	name := fmt.Sprintf("%s, %s, %v, %v, %+v, residual %d", b.Name, v.set.Name, e.shape, v.caches, v.Options, v.residual)
	defer func() {
		if cause := recover(); cause != nil {
			t.Fatalf("%s: %v\n%s", name, cause, debug.Stack())
		}
	}()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	plan, err := b.prepare(v.target, e.shape, e.weights, e.bias, v.Options)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	src, dst := newFenced(t, plan.src, v.atEnd), newFenced(t, plan.dst, v.atEnd)
	defer src.release(t, name)
	defer dst.release(t, name)
	src.set(e.src)
	poisonScratch()
	switch residual := dst; v.residual {
	case noResidual:
		err = plan.Run(dst.data, src.data)
	case separateResidual:
		residual = newFenced(t, plan.residual, v.atEnd)
		defer residual.release(t, name)
		fallthrough
	case residualInPlace:
		residual.set(e.residual)
		err = plan.RunAdd(dst.data, src.data, residual.data)
	}
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}

	got := dst.get()
	if i := slices.IndexFunc(got, func(v float32) bool { return v != v }); i >= 0 {
		t.Fatalf("%s: output %d is NaN: never written, or computed from stray memory", name, i)
	}
	worst := 0.0
	for i, want := range e.want {
		largest := e.largest
		if v.residual != noResidual {
			want, largest = want+float64(e.residual[i]), max(largest, 1)
		}
		if v.activate != nil {
			want = v.activate(want)
		}
		miss := math.Abs(float64(got[i])-want) / largest
		if miss > tolerance {
			t.Fatalf("%s: output %d = %g, want %g", name, i, got[i], want)
		}
		worst = max(worst, miss)
	}
	return worst
}

// poisonScratch makes any use of what an earlier Run left behind show as NaN.
func poisonScratch() {
	j := jobs.Get()
	defer jobs.Put(j)
	for _, w := range j.workspaces {
		if len(w.floats) > 1<<18 {
			w.floats = nil // not worth poisoning again and again
		}
		fill(w.floats, float32(math.NaN()))
	}
}

func fill(v []float32, value float32) {
	if len(v) > 0 {
		v[0] = value
		for n := 1; n < len(v); n *= 2 {
			copy(v[n:], v[:n])
		}
	}
}

func randomShape(r *rand.Rand) conv.Shape {
	pick := func(options ...int) int { return options[r.IntN(len(options))] }
	for {
		s := conv.Shape{
			N: pick(1, 1, 2, 3), H: 1 + r.IntN(pick(1, 6, 24)), W: 1 + r.IntN(pick(3, 20, 20, 90, 700)),
			Groups: pick(1, 1, 1, 2, 3, 9), KH: 1 + r.IntN(5), KW: 1 + r.IntN(5), SH: pick(1, 1, 2, 3), SW: pick(1, 1, 2, 2, 4),
			DH: pick(1, 1, 2, 6), DW: pick(1, 1, 2, 3), PH: r.IntN(4), PW: r.IntN(4),
			ExtraB: pick(0, 0, -1, 2), ExtraR: pick(0, 0, -2, 1), Transposed: r.IntN(4) == 0,
		}
		s.C, s.M = s.Groups*(1+r.IntN(pick(4, 20, 70))), s.Groups*(1+r.IntN(pick(4, 40, 150)))
		switch r.IntN(10) {
		case 0:
			s.KH, s.KW, s.SH, s.SW, s.DH, s.DW = 3, 3, 1, 1, 1, 1
		case 1:
			s.Groups = 1 + r.IntN(pick(10, 150))
			s.C = s.Groups * pick(1, 1, 4, 8)
			s.M = s.C
		case 3:
			k := 3 + r.IntN(5)
			s.KH, s.KW, s.SH, s.SW, s.DH, s.DW = pick(1, k, k), pick(1, k, k), 1, 1, 1, 1
		case 4:
			s.Groups, s.KW, s.SW, s.DW = 1+r.IntN(pick(20, 90)), pick(2, 3, 3, 4, 5, 6, 7, 9, 13, 31), pick(1, 1, 2), pick(1, 1, 2, 3)
			s.Groups = pick(s.Groups, s.Groups, s.Groups, 512)
			s.C, s.M, s.PW = s.Groups, s.Groups, pick(s.PW, s.KW/2*s.DW, s.KW+9)
		case 5: // few pixels, far apart
			s.H, s.W, s.DH, s.DW = 1+r.IntN(6), 1+r.IntN(pick(6, 200)), pick(1, 1, 4), pick(1, 1, 40)
			s.C, s.M, s.PH, s.PW = s.Groups*(64+r.IntN(40)), s.Groups*(1+r.IntN(120)), s.KH/2*s.DH, s.KW/2*s.DW
		case 6: // few outputs from many channels
			s.Groups, s.KH, s.KW = pick(1, 2), 1+r.IntN(3), 1+r.IntN(4)
			s.C, s.M, s.Transposed = s.Groups*(20+r.IntN(60)), s.Groups*pick(1, 1, 3), r.IntN(2) == 0
		case 7: // few outputs on a large map
			s.H, s.W, s.SH, s.SW, s.Transposed = s.H+8, 30+r.IntN(60), 1, 1, r.IntN(8) == 0
			s.C, s.M = s.Groups*pick(1, 2, 3, 11), s.Groups*(1+r.IntN(8))
		case 2:
			s.KH, s.KW, s.PH, s.PW, s.ExtraB, s.ExtraR, s.SW = 1, 1, 0, 0, 0, 0, s.SH
		}
		if s.Transposed {
			s.OPH, s.OPW = r.IntN(s.SH), r.IntN(s.SW)
		}
		if s, err := s.Normalize(); err == nil && s.MACs() < 1.5e6 && s.OutputLen() < 60000 {
			return s
		}
	}
}

func TestRandomShapesMatchTheReference(t *testing.T) {
	t.Log("the fastest instruction set here is", simd.Available()[0].Name)
	r := rand.New(rand.NewPCG(1, 2))
	shapes := 450
	if testing.Short() {
		shapes = 60
	}
	for range shapes {
		s := randomShape(r)
		for _, layout := range []conv.Layout{conv.NCHW, conv.NHWC} {
			e := newExample(r, s, layout)
			for _, b := range backends {
				if !b.Rule.Allows(s) {
					continue
				}
				for _, set := range simd.Available() {
					e.check(t, b, e.randomVariant(r, set))
				}
			}
		}
	}
}

func TestALonePixelMatchesTheReference(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 12 {
		k, groups := 1+r.IntN(3), 1+r.IntN(2)
		s := conv.Shape{C: 16 * groups * (1 + r.IntN(8)), H: 1 + r.IntN(k), W: k, M: groups * (20 + r.IntN(90)), KH: k, KW: k, Groups: groups}
		s.ExtraB = k - s.H
		e := newExample(r, testutil.Must(s.Normalize()), conv.Layout(r.IntN(2)))
		for _, b := range backends {
			for _, set := range simd.Available() {
				if v := e.randomVariant(r, set); b.Rule.Allows(e.shape) {
					v.l2 = 2048 // less than the weights
					e.check(t, b, v)
				}
			}
		}
	}
}

func TestSkippingZerosMatchesTheReference(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	blocked, _ := Lookup("blocked")
	for range 60 {
		stride := 1 + r.IntN(2)
		s := conv.Shape{N: 1 + r.IntN(2), C: 16 + r.IntN(200), H: 1 + r.IntN(6), W: 1 + r.IntN(12), M: 40 + r.IntN(260), KH: 1, KW: 1, SH: stride, SW: stride}
		e := newExample(r, testutil.Must(s.Normalize()), conv.NHWC)
		for _, set := range simd.Available() {
			v := e.randomVariant(r, set)
			v.Sparse, v.l1 = true, 8<<10+r.IntN(2)*4<<10
			e.check(t, blocked, v)
		}
	}
}

func TestSkippingZerosKeepsANaNInItsPixel(t *testing.T) {
	s := mustParse(t, "c=70,h=1,w=3,m=96,k=1")
	blocked, _ := Lookup("blocked")
	src, dst := make([]float32, s.InputLen()), make([]float32, s.OutputLen())
	src[2*s.C-1] = float32(math.NaN())
	plan := testutil.Must(blocked.Prepare(s, make([]float32, s.WeightLen()), nil, Options{Layout: conv.NHWC, Sparse: true}))
	if err := plan.Run(dst, src); err != nil {
		t.Fatal(err)
	}
	for i, y := range dst {
		if (y != y) != (i/s.M == 1) {
			t.Fatalf("output %d is %v", i, y)
		}
	}
}

func TestEveryConfigurationMatchesTheReference(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	s := mustParse(t, "c=3,h=101,w=120,m=90,k=3,p=1")
	examples := []example{newExample(r, s, conv.NCHW), newExample(r, s, conv.NHWC)}
	for _, b := range backends {
		for c := range (profile.Backend{Name: b.Name, Params: b.Params}).Configurations() {
			configured, ok := Lookup(c.Name)
			if !ok || configured.Name != c.Name || configured.Version() != b.Version() {
				t.Fatalf("%s is not found as a configuration of %s", c.Name, b.Name)
			}
			if e := examples[r.IntN(2)]; len(b.Params) > 0 && (!testing.Short() || r.IntN(8) == 0) {
				e.check(t, configured, e.randomVariant(r, simd.Available()[0]))
			}
		}
	}
	for _, name := range []string{"banded:band=7:width=100", "banded:band=50", "blocked:band=50:width=100"} {
		if _, ok := Lookup(name); ok {
			t.Errorf("%s is found", name)
		}
	}
}
