package kernels

import (
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
)

var layouts = []conv.Layout{conv.NCHW, conv.NHWC}

func mustParse(t testing.TB, text string) conv.Shape {
	t.Helper()
	s, err := conv.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// eachPlan prepares the shape on every backend that takes it, in both layouts.
func eachPlan(t *testing.T, text string, threads int, test func(t *testing.T, b Backend, p *Plan)) {
	s := mustParse(t, text)
	weights := randomFloats(rand.New(rand.NewPCG(3, 4)), s.WeightLen())
	for _, b := range backends {
		for _, layout := range layouts {
			if !b.Rule.Allows(s) {
				continue
			}
			t.Run(b.Name+"/"+layout.String(), func(t *testing.T) {
				p, err := b.Prepare(s, weights, nil, Options{Layout: layout, Threads: threads})
				if errors.Is(err, ErrMemory) && b.Name != "blocked" {
					return
				}
				if err != nil {
					t.Fatal(err)
				}
				test(t, b, p)
			})
		}
	}
}

// everyBackendTakes has enough work for two threads.
const everyBackendTakes = "c=40,h=30,w=30,m=40,k=3,p=1,g=40"

func TestPartsMakeAWholeRunInAnyOrder(t *testing.T) {
	eachPlan(t, everyBackendTakes, 2, func(t *testing.T, _ Backend, p *Plan) {
		r := rand.New(rand.NewPCG(5, 6))
		src, want := randomFloats(r, p.src.length), randomFloats(r, p.dst.length)
		got := slices.Clone(want) // adding to it shows a task that is done twice
		err := p.RunAdd(want, src, want)
		for part := p.Parts() - 1; part >= 0; part-- {
			if slices.Equal(got, want) {
				t.Errorf("part %d has nothing to do", part)
			}
			err = errors.Join(err, p.RunPart(part, got, src, got))
		}
		if err != nil || !slices.Equal(got, want) || p.RunPart(p.Parts(), got, src, nil) == nil {
			t.Errorf("the parts do not give the whole (%v), or there is one more", err)
		}
	})
}

func TestRunAllocatesNothing(t *testing.T) {
	for _, threads := range []int{1, 2} {
		eachPlan(t, everyBackendTakes, threads, func(t *testing.T, _ Backend, p *Plan) {
			dst, src := make([]float32, p.dst.length), make([]float32, p.src.length)
			if n := testing.AllocsPerRun(10, func() { _ = p.Run(dst, src) }); n != 0 {
				t.Errorf("%v allocations a run on %d threads", n, threads)
			}
		})
	}
}

func TestGoroutinesShareAPlanAndLeaveNoneBehind(t *testing.T) {
	before := runtime.NumGoroutine()
	eachPlan(t, everyBackendTakes, 2, func(t *testing.T, _ Backend, p *Plan) {
		var wg sync.WaitGroup
		for seed := range uint64(4) {
			src, want := randomFloats(rand.New(rand.NewPCG(seed, 0)), p.src.length), make([]float32, p.dst.length)
			if err := p.Run(want, src); err != nil {
				t.Fatal(err)
			}
			wg.Go(func() {
				for range 3 {
					got := make([]float32, p.dst.length)
					if err := p.Run(got, src); err != nil || !slices.Equal(got, want) {
						t.Errorf("a concurrent run gave other values; error %v", err)
					}
				}
			})
		}
		wg.Wait()
	})
	for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines remain, from %d", runtime.NumGoroutine(), before)
		}
	}
}

func TestScratchIsBoundedByTheBlocking(t *testing.T) {
	for _, text := range []string{
		"c=64,h=1440,w=2560,m=3,k=3,p=1", "c=256,h=1440,w=2560,m=256,k=3,p=1", "c=64,h=1440,w=2560,m=64,k=7,p=3,g=64",
		"c=32,h=2,w=8000000,m=32,k=3,p=1", "c=512,h=1440,w=2560,m=64,k=4,s=2,p=1,transposed=1",
		"c=256,h=1440,w=2560,m=64,k=3,d=36,p=36", "c=4,h=1,w=1,m=4,k=3,d=8000000,p=8000000",
		"c=3,h=1440,w=2560,m=64,k=32,s=32", "n=4096,c=64,h=7,w=7,m=64,k=3,p=1",
		"n=4096,c=64,h=32,w=32,m=10,k=32", "n=4096,c=64,h=32,w=32,m=64,g=64,k=32", "c=256,h=1440,w=2560,m=8,k=17,s=64",
	} {
		eachPlan(t, text, 1, func(t *testing.T, _ Backend, p *Plan) {
			if p.ScratchBytes() > 64<<20 {
				t.Errorf("%s takes %d MiB", text, p.ScratchBytes()>>20)
			}
		})
	}
}

func TestBadArgumentsAreErrors(t *testing.T) {
	s := mustParse(t, "c=2,h=4,w=4,m=2,k=1")
	native, _ := Lookup("native")
	winograd, _ := Lookup("winograd")
	prepare := func(b Backend, s conv.Shape, weights, bias int, o Options) error {
		_, err := b.Prepare(s, make([]float32, weights), make([]float32, bias), o)
		return err
	}
	p, err := native.Prepare(s, make([]float32, 4), nil, Options{})
	if err != nil {
		t.Fatal(err)
	}
	nhwc := func(o Options) Options { o.Layout = conv.NHWC; return o }
	wide := testutil.Must(native.Prepare(s, make([]float32, 4), nil, nhwc(Options{Input: Channels{0, 4}, Output: Channels{1, 4}})))
	memory := slices.Repeat([]float32{7}, 64)
	for want, err := range map[string]error{
		"c is 0":                             prepare(native, conv.Shape{}, 4, 2, Options{}),
		"did not come from":                  prepare(Backend{Name: "mine"}, s, 4, 2, Options{}),
		"winograd does not support":          prepare(winograd, s, 4, 2, Options{}),
		"got 3 weights":                      prepare(native, s, 3, 2, Options{}),
		"bias has 0 elements":                prepare(native, s, 4, 0, Options{}),
		"layout is Layout(9)":                prepare(native, s, 4, 2, Options{Layout: 9}),
		"threads is -1":                      prepare(native, s, 4, 2, Options{Threads: -1}),
		"clamp is from 6 to 0":               prepare(native, s, 4, 2, Options{Activation: Clamp(6, 0)}),
		"leaky ReLU is NaN":                  prepare(native, s, 4, 2, Options{Activation: LeakyReLU(float32(math.NaN()))}),
		"needs the layout NHWC":              prepare(native, s, 4, 2, Options{Output: Channels{0, 4}}),
		"from channel 3 on, do not fit in 4": prepare(native, s, 4, 2, nhwc(Options{Input: Channels{3, 4}})),
		"residual has 0 elements":            p.RunAdd(memory[:32], memory[32:], nil),
		"residual and the output overlap":    p.RunAdd(memory[:32], memory[32:], memory[1:33]),
		"the input and the output overlap":   wide.Run(memory, memory),
		"input has 31 elements":              p.Run(memory[:32], memory[33:]),
		"output has 33 elements":             p.Run(memory[:33], make([]float32, 32)),
		"input and the output overlap":       p.Run(memory[:32], memory[31:63]),
		"input and the output overlap$":      p.Run(memory[31:63], memory[:32]),
	} {
		if err == nil || !strings.Contains(err.Error()+"$", want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
	if slices.Min(memory) != 7 {
		t.Error("a refused run wrote to its output")
	}
	if err := p.Run(memory[:32], memory[32:]); err != nil {
		t.Errorf("adjacent tensors: %v", err)
	}
}

func TestEditingARuleDoesNotWidenABackend(t *testing.T) {
	b, _ := Lookup("winograd")
	for _, edited := range []conv.Rule{b.Rule, Backends()[3].Rule} {
		for i := range edited {
			edited[i] = rule("n>=1")[0]
		}
	}
	if _, err := b.Prepare(mustParse(t, "c=1,h=8,w=8,m=1,k=5"), make([]float32, 25), nil, Options{}); err == nil {
		t.Error("winograd took a 5×5 kernel")
	}
}

// A NaN reaches the 3×3 outputs that read it. Winograd also spoils the rest of
// the tiles that those lie in, but nothing beyond.
func TestHowFarANaNSpreads(t *testing.T) {
	const side, at = 30, 12
	eachPlan(t, "c=1,h=30,w=30,m=1,k=3,p=1", 1, func(t *testing.T, b Backend, p *Plan) {
		tile := max(1, map[string]int{"winograd2": 2, "winograd": 4, "winograd6": 6}[b.Name])
		dst, src := make([]float32, p.dst.length), make([]float32, p.src.length)
		src[at*side+at] = float32(math.NaN())
		if err := p.Run(dst, src); err != nil {
			t.Fatal(err)
		}
		within := func(i, tile int) bool { return i/tile >= (at-1)/tile && i/tile <= (at+1)/tile }
		for i, v := range dst {
			y, x, isNaN := i/side, i%side, math.IsNaN(float64(v))
			if isNaN && (!within(y, tile) || !within(x, tile)) || !isNaN && within(y, 1) && within(x, 1) {
				t.Errorf("output (%d, %d) is %v", y, x, v)
			}
		}
	})
}

func TestPlansOfAnySizeShareTheirPackedWeights(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 40 {
		s := randomShape(r)
		weights, shared := randomFloats(r, s.WeightLen()), new(Packed)
		for range 4 {
			s.H, s.W = 1+r.IntN(12), 1+r.IntN(20)
			if _, err := s.Normalize(); err != nil {
				continue
			}
			src, layout := randomFloats(r, s.InputLen()), layouts[r.IntN(2)]
			for _, b := range slices.DeleteFunc(Backends(), func(b Backend) bool { return !b.Rule.Allows(s) }) {
				run := func(p *Packed) []float32 {
					dst := make([]float32, s.OutputLen())
					if err := testutil.Must(b.Prepare(s, weights, nil, Options{Layout: layout, Packed: p})).Run(dst, src); err != nil {
						t.Fatal(err)
					}
					return dst
				}
				want, first, held := run(nil), run(shared), shared.Bytes()
				if !slices.Equal(first, want) || !slices.Equal(run(shared), want) || shared.Bytes() != held || !shared.Has(b.Name) {
					t.Fatalf("%s, %v, %v: shared weights give another result, or are packed twice", b.Name, layout, s)
				}
			}
		}
	}
}
