// Package kernels holds convtune's built-in convolution backends, for float32 and for 8-bit
// integers. Most programs want convtune.NewConv instead, which chooses among those for float32.
//
// They use the fastest instruction set that the processor has, unless the
// environment variable CONVTUNE_ISA names another: avx512vnni, avx512, avxvnni, avx2,
// neondot, neon or portable.
package kernels

import (
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/profile"
)

// Backend is one convolution algorithm.
type Backend struct {
	Name string
	Rule conv.Rule // the shapes that it takes
	// Params are sizes for the tuner to search. [Lookup] takes values for them in the
	// name, as in banded:band=200:width=150. Without, each is chosen by a rule.
	Params profile.Params

	sources []string // begin the names of the files that only some backends use
	build   func(problem) algorithm
	sizes   sizes
}

// sizes are a configuration's parameters. Each is 0 where a rule chooses it. Two are
// in percent of the rule's choice, so that a model's values carry over to other processors.
type sizes struct {
	band  int // the pixels that are computed at a time
	width int // the output channels of a microkernel's tile
	tile  int // the side of Winograd's tile of outputs
}

var (
	bandParams = profile.Params{{Name: "band", Values: []int64{50, 100, 200, 400}}, {Name: "width", Values: []int64{75, 100, 150}}}
	tileParam  = profile.Param{Name: "tile", Values: []int64{4, 6}}
	// Smaller layers gain nothing from a search, which would only take the time of other shapes.
	outgrowsL2 = "n*(c*h*w+m*oh*ow)>=1048576"
)

var backends = []Backend{
	{Name: "banded", Rule: rule("groups==1", outgrowsL2), Params: bandParams, sources: []string{"direct"}, build: newBlocked},
	{Name: "blocked", sources: []string{"direct"}, build: newBlocked},
	{Name: "depthwise", Rule: rule("cin==1", "cout==1"), sources: []string{"depthwise", "direct"}, build: newDepthwise},
	{Name: "native", sources: []string{"native", "direct"}, build: newNative},
	winogradBackend("winograd", winogradOf(4), "kh==3", "kw==3"),
	winogradBackend("winograd1xk", newWinogradAnySize, "kh==1", "kw>=3", "kw<=7"),
	winogradBackend("winograd2", winogradOf(2), "kh==3", "kw==3"),
	winogradBackend("winograd6", winogradOf(6), "kh==3", "kw==3"),
	winogradBackend("winogradbanded", winogradOf(4), "kh==3", "kw==3", "groups==1", outgrowsL2).with(append(slices.Clip(bandParams), tileParam)),
	winogradBackend("winogradkx1", newWinogradAnySize, "kh>=3", "kh<=7", "kw==1"),
	winogradBackend("winogradkxk", newWinogradAnySize, "kh>=4", "kh<=7", "kw==kh"),
}

func winogradBackend(name string, build func(problem) algorithm, kernel ...string) Backend {
	return Backend{Name: name, Rule: rule(append(kernel, "sh==1", "sw==1", "dh==1", "dw==1")...), sources: []string{"winograd", "direct"}, build: build}
}

func (b Backend) with(params profile.Params) Backend {
	b.Params = params
	return b
}

// IsDirect reports whether the backend sums the products that define a convolution.
// Winograd's algorithms sum fewer, of transformed values, and so round more.
func (b Backend) IsDirect() bool { return !slices.Contains(b.sources, "winograd") }

func rule(conditions ...string) conv.Rule {
	r, err := conv.ParseRule(conditions...)
	if err != nil {
		panic(err)
	}
	return r
}

// Backends returns the built-in backends, sorted by name.
func Backends() []Backend {
	all := make([]Backend, len(backends))
	for i, b := range backends {
		all[i] = b.clone()
	}
	return all
}

// clone keeps a caller's edits from reaching the package's own rules.
func (b Backend) clone() Backend {
	b.Rule, b.Params = slices.Clone(b.Rule), slices.Clone(b.Params)
	for i := range b.Params {
		b.Params[i].Values = slices.Clone(b.Params[i].Values)
	}
	return b
}

// Lookup returns the built-in backend or configuration with the given name.
func Lookup(name string) (Backend, bool) {
	for _, b := range backends {
		if b.Name == name {
			return b.clone(), true
		}
		if (profile.Backend{Name: b.Name, Params: b.Params}).Has(name) {
			_, values := profile.SplitName(name)
			b.Name, b.Params, b.sizes = name, nil, sizes{int(values["band"]), int(values["width"]), int(values["tile"])}
			return b.clone(), true
		}
	}
	return Backend{}, false
}

// InstructionSet names the instruction set in use. It fails if CONVTUNE_ISA
// names one that this processor or build lacks.
func InstructionSet() (string, error) {
	set, err := simd.Active()
	if err != nil {
		return "", err
	}
	return set.Name, nil
}
