package reference_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/reference"
)

// A convolution is linear in its input and in its weights, so three inner products are equal.
func TestGradientsAreAdjoints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	tensor := func(n int) func(int) float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = random.Float32()*2 - 1
		}
		return func(i int) float32 { return values[i] }
	}
	dot := func(n int, a func(int) float64, b func(int) float32) (sum float64) {
		for i := range n {
			sum += a(i) * float64(b(i))
		}
		return sum
	}
	shapes := testutil.Must(fuzzer.Shapes(1, 100, testutil.Must(fuzzer.ParseBounds("macs=..3e4"))))
	for _, text := range []string{"c=4,h=9,w=8,m=6,k=3,s=2,p=2,pb=0,pr=-1,g=2", "n=2,c=4,h=3,w=4,m=2,kh=3,kw=2,s=3,d=2,p=1,oph=2,pr=3,g=2,transposed=1"} {
		shapes = append(shapes, testutil.Must(conv.Parse(text)))
	}
	for i, s := range shapes {
		p := reference.Problem{
			Shape: s, Layout: conv.Layout(i % 2), Bias: func(int) float32 { return 0 },
			Input: tensor(s.InputLen()), Weight: tensor(s.WeightLen()), Gradient: tensor(s.OutputLen()),
		}
		want := dot(s.OutputLen(), p.At, p.Gradient)
		inputGradient, inputs := p.Result(workload.BackwardData)
		weightGradient, size := p.Result(workload.BackwardWeights)
		data, weights := dot(inputs, inputGradient, p.Input), dot(size, weightGradient, p.Weight)
		if math.Abs(data-want)+math.Abs(weights-want) > 1e-9 {
			t.Errorf("%v in %v: %g by the output, %g by the input and %g by the weights", s, p.Layout, want, data, weights)
		}
	}
}
