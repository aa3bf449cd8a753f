package operator

import (
	"math"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/profile"
)

// Conv is the built-in operator: a 1-D or 2-D convolution, whose shapes are [conv.Shape].
var Conv Operator = convolution{}

type convolution struct{}

func (convolution) Terms() *features.Vocabulary { return features.Conv }

func (convolution) Parse(text string) (profile.Shape, error) { return valid(conv.Parse(text)) }

func (c convolution) Normalize(s profile.Shape) (profile.Shape, error) {
	if shape, ok := s.(conv.Shape); ok {
		return valid(shape.Normalize())
	}
	return c.Parse(s.String())
}

func valid(s conv.Shape, err error) (profile.Shape, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (convolution) Work(s profile.Shape) float64 { return s.(conv.Shape).MACs() }

func (convolution) Bytes(shape profile.Shape) int64 {
	s := shape.(conv.Shape)
	return 4 * int64(s.InputLen()+s.WeightLen()+s.OutputLen())
}

func (c convolution) Cost(shape profile.Shape) float64 {
	const macsPerByte, lanes = 4, 8
	s := shape.(conv.Shape)
	// General backends leave vector lanes idle on groups with few channels.
	idle := max(lanes/float64(s.M/s.Groups), 1)
	return s.MACs()*idle + macsPerByte*float64(c.Bytes(shape))
}

// Coordinates count kernel, stride and dilation twice, since they decide which
// algorithms apply at all, and leave out padding, which hardly matters.
func (convolution) Coordinates(shape profile.Shape) []float32 {
	const kindDistance = 4 // between a transposed layer and an ordinary one
	s := shape.(conv.Shape)
	sizes := [...]int{s.N, s.H, s.W, s.Groups, s.C / s.Groups, s.M / s.Groups}
	window := [...]int{s.KH, s.KW, s.SH, s.SW, s.DH, s.DW}
	at := make([]float32, len(sizes)+len(window)+1)
	for i := range sizes {
		at[i], at[len(sizes)+i] = float32(math.Log2(float64(sizes[i]))), 2*float32(math.Log2(float64(window[i])))
	}
	if s.Transposed {
		at[len(at)-1] = kindDistance
	}
	return at
}

func (convolution) Fuzzer(seed uint64, bounds string) (Fuzzer, error) {
	b, err := fuzzer.ParseBounds(bounds)
	return convFuzzer{fuzzer.New(seed, b)}, err
}

type convFuzzer struct{ *fuzzer.Fuzzer }

func (f convFuzzer) Next() (profile.Shape, error) { return valid(f.Fuzzer.Next()) }

func (f convFuzzer) Near(s profile.Shape) (profile.Shape, error) {
	return valid(f.Fuzzer.Near(s.(conv.Shape)))
}
