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
)

// Backend is one convolution algorithm.
type Backend struct {
	Name string
	Rule conv.Rule // the shapes that it takes

	sources []string // begin the names of the files that only some backends use
	build   func(problem) algorithm
}

var backends = []Backend{
	{"blocked", nil, []string{"direct"}, newBlocked},
	{"depthwise", rule("cin==1", "cout==1"), []string{"depthwise", "direct"}, newDepthwise},
	{"native", nil, []string{"native", "direct"}, newNative},
	winogradBackend("winograd", winogradOf(4), "kh==3", "kw==3"),
	winogradBackend("winograd1xk", newWinogradAnySize, "kh==1", "kw>=3", "kw<=7"),
	winogradBackend("winograd2", winogradOf(2), "kh==3", "kw==3"),
	winogradBackend("winograd6", winogradOf(6), "kh==3", "kw==3"),
	winogradBackend("winogradkx1", newWinogradAnySize, "kh>=3", "kh<=7", "kw==1"),
	winogradBackend("winogradkxk", newWinogradAnySize, "kh>=4", "kh<=7", "kw==kh"),
}

func winogradBackend(name string, build func(problem) algorithm, kernel ...string) Backend {
	return Backend{name, rule(append(kernel, "sh==1", "sw==1", "dh==1", "dw==1")...), []string{"winograd", "direct"}, build}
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
	b.Rule = slices.Clone(b.Rule)
	return b
}

// Lookup returns the built-in backend with the given name.
func Lookup(name string) (Backend, bool) {
	for _, b := range backends {
		if b.Name == name {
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
