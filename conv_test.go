package convtune_test

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/internal/worker/reference"
	"github.com/convtune/convtune/kernels"
)

func TestRunMatchesTheReference(t *testing.T) {
	bounds, err := fuzzer.ParseBounds("macs=..1e5")
	if err != nil {
		t.Fatal(err)
	}
	shapes, err := fuzzer.Shapes(1, 60, bounds)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	fill := func(n int) ([]float32, func(int) float32) {
		v := make([]float32, n)
		for i := range v {
			v[i] = random.Float32() - 0.5
		}
		return v, func(i int) float32 { return v[i] }
	}
	for i, s := range shapes {
		p := reference.Problem{Shape: s, Layout: conv.Layout(i % 2)}
		var src, weights, bias []float32
		src, p.Input = fill(s.InputLen())
		weights, p.Weight = fill(s.WeightLen())
		bias, p.Bias = fill(s.M)
		c, err := convtune.NewConv(s, weights, bias, convtune.WithLayout(p.Layout), convtune.WithThreads(1+i%3))
		if err != nil {
			t.Fatal(err)
		}
		if want, _ := kernels.Lookup(resolve.EmbeddedModel(p.Layout).Select(s)); want.Rule.Allows(s) && c.Backend() != want.Name {
			t.Errorf("%v runs on %s, but the model picks %s", s, c.Backend(), want.Name)
		}
		dst := make([]float32, s.OutputLen())
		if err := c.Run(dst, src); err != nil {
			t.Fatal(err)
		}
		for j, got := range dst {
			if want := p.At(j); !(math.Abs(float64(got)-want) < 1e-3) {
				t.Fatalf("%v in %v: output %d is %v, want %v", s, p.Layout, j, got, want)
			}
		}
	}
}

// zeroConv returns a convolution whose weights are all zero.
func zeroConv(t *testing.T, shape string, options ...convtune.Option) (*convtune.Conv, error) {
	s := servertest.Shape(t, shape)
	return convtune.NewConv(s, make([]float32, s.WeightLen()), nil, options...)
}

func modelFile(t *testing.T, ranking ...string) string {
	path := filepath.Join(t.TempDir(), "model.json")
	data, _ := servertest.Model(t, ranking...).MarshalJSON()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const pointwise = "c=4,h=4,w=4,m=4,k=1"

func TestOptionsPickTheBackend(t *testing.T) {
	file := convtune.WithModelFile(modelFile(t, "torch.mkldnn", "winograd", "native", "blocked"))
	for _, tt := range []struct {
		shape   string
		options []convtune.Option
		want    string
	}{
		{pointwise, []convtune.Option{convtune.WithBackend("blocked")}, "blocked"},
		{servertest.Unseen, []convtune.Option{file}, "winograd"},
		{pointwise, []convtune.Option{file}, "native"}, // whatever the file says, winograd cannot
		{pointwise, []convtune.Option{file, convtune.WithModel(servertest.Model(t, "winograd", "blocked", "native"))}, "blocked"},
		{pointwise, []convtune.Option{file, convtune.WithBackend("blocked")}, "blocked"},
	} {
		if c, err := zeroConv(t, tt.shape, tt.options...); err != nil || c.Backend() != tt.want {
			t.Errorf("%s: got %+v, %v; want %s", tt.shape, c, err, tt.want)
		}
	}
}

func TestMistakesAreErrors(t *testing.T) {
	for want, option := range map[string]convtune.Option{
		`["winograd"] holds no built-in`: convtune.WithBackend("winograd"),
		`["cudnn"] holds no built-in`:    convtune.WithBackend("cudnn"),
		`["onednn"] holds no built-in`:   convtune.WithModelFile(modelFile(t, "onednn")),
		"absent.json":                    convtune.WithModelFile("absent.json"),
		"threads is 0":                   convtune.WithThreads(0),
		"layout is Layout(7)":            convtune.WithLayout(7),
		"needs the layout NHWC":          convtune.WithOutputChannels(0, 8),
		"wider tensor has 0 channels":    convtune.WithInputChannels(0, 0),
		"model is nil":                   convtune.WithModel(nil),
		"client is nil":                  convtune.WithClient(nil),
	} {
		if _, err := zeroConv(t, pointwise, option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := convtune.NewConv(conv.Shape{}, nil, nil); err == nil || !strings.Contains(err.Error(), "c is 0") {
		t.Errorf("the zero shape gives %v", err)
	}
	if _, err := convtune.NewConv(servertest.Shape(t, pointwise), make([]float32, 15), nil); err == nil {
		t.Error("too few weights are accepted")
	}
}

func TestNewConvKeepsWithinTheWorkspace(t *testing.T) {
	const shape = "c=32,h=28,w=28,m=32,k=3,p=1"
	s, needs := testutil.Must(conv.Parse(shape)), map[string]int64{}
	for _, b := range kernels.Backends() {
		if plan, err := b.Prepare(s, make([]float32, s.WeightLen()), nil, kernels.Options{}); err == nil {
			needs[b.Name] = int64(plan.ScratchBytes())
		}
	}
	limits := slices.Sorted(maps.Values(needs))
	for _, limit := range limits {
		if c, err := zeroConv(t, shape, convtune.WithMaxWorkspace(limit)); err != nil || needs[c.Backend()] > limit {
			t.Errorf("within %d bytes: got %+v, %v, where the needs are %v", limit, c, err, needs)
		}
	}
	if _, err := zeroConv(t, shape, convtune.WithMaxWorkspace(limits[0]-1)); !errors.Is(err, kernels.ErrMemory) {
		t.Errorf("with too little room: got %v", err)
	}
	if _, err := zeroConv(t, shape, convtune.WithMaxWorkspace(-1)); err == nil || !strings.Contains(err.Error(), "at least 0") {
		t.Errorf("with a negative limit: got %v", err)
	}
}
