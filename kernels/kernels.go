// Package kernels holds convtune's built-in float32 convolution backends. Most
// programs want convtune.NewConv instead, which chooses among them.
//
// They use the fastest instruction set that the processor has, unless the
// environment variable CONVTUNE_ISA names another: avx512, avx2, neon or portable.
package kernels

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/kernels/internal/simd"
)

// Backend is one convolution algorithm.
type Backend struct {
	Name string
	Rule conv.Rule // the shapes that it takes

	source string // begins the names of the files that only its kind uses
	build  func(problem) algorithm
}

var backends = []Backend{
	{"blocked", nil, "direct", newBlocked},
	{"depthwise", rule("cin==1", "cout==1"), "direct", newDepthwise},
	{"native", nativeRule, "native", newNative},
	{"winograd", winogradRule, "winograd", winogradOf(4)},
	{"winograd2", winogradRule, "winograd", winogradOf(2)},
	{"winograd6", winogradRule, "winograd", winogradOf(6)},
}

var (
	// The native backend's scratch grows with the kernel and the padding.
	nativeRule   = rule("kh<=16", "kw<=16", "ph<=256", "pw<=256", "pb<=256", "pr<=256")
	winogradRule = rule("kh==3", "kw==3", "sh==1", "sw==1", "dh==1", "dw==1")
)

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
	set, err := activeSet()
	if err != nil {
		return "", err
	}
	return set.Name, nil
}

var activeSet = sync.OnceValues(func() (*simd.Set, error) {
	set, err := simd.Choose(os.Getenv("CONVTUNE_ISA"))
	if err != nil {
		return nil, fmt.Errorf("CONVTUNE_ISA: %w", err)
	}
	return set, nil
})
