// Package simd holds the inner loops of the built-in backends, once for each
// instruction set and once in portable Go.
//
// Assembly checks no bounds. The portable twins do, and take the same arguments.
package simd

import (
	"fmt"
	"strings"
)

//go:generate go run -C gen . ..

// Set is the kernels of one instruction set.
type Set struct {
	Name  string
	Lanes int // float32s in a vector
	// Vectors is the tile width at which the multiplying kernels run best.
	Vectors int
	// Cache is the size, in float32s, of the second-level cache that is usual
	// on processors with this instruction set.
	Cache int

	Dense       Microkernels
	Depthwise   map[int]Microkernels // by the lanes in a group; 1 is always there
	Unfold      [2]func(*Unfold)     // by stride, less 1
	Transposers []Transposer         // tallest first
	Winograd    map[int]Transforms
}

// Microkernels holds a multiplying kernel for each tile: [vectors-1][rows-1].
type Microkernels [][]func(*Tile)

// Transposer transposes blocks of Rows by 4 elements.
type Transposer struct {
	Rows int
	Run  func(*Transpose)
}

// Transforms takes tiles into and out of the Winograd domain.
type Transforms struct{ In, Out func(*Transform) }

// Matrices define one Winograd algorithm, F(m×m, 3×3), with n = m+2. They are
// row-major: In is n×n, Out is m×n and Weights is n×3.
type Matrices struct {
	In, Out []float32
	Weights []float64
}

// Available returns the sets that this processor can run, fastest first.
func Available() []*Set { return append(accelerated(), &portable) }

// Choose returns the set with the given name, or the fastest if name is empty.
func Choose(name string) (*Set, error) {
	var names []string
	for _, set := range Available() {
		if name == "" || strings.EqualFold(name, set.Name) {
			return set, nil
		}
		names = append(names, set.Name)
	}
	return nil, fmt.Errorf("instruction set %q is not one that runs here: %s", name, strings.Join(names, ", "))
}
