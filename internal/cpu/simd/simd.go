// Package simd holds the inner loops of the built-in backends, once for each
// instruction set and once in portable Go. The files named loops hold those of a
// network's other operators, and those named int8 the ones for bytes.
//
// Assembly checks no bounds. The portable twins do, and take the same arguments.
package simd

//go:generate go run -C gen . ..

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
)

// Set is the kernels of one instruction set.
type Set struct {
	Name  string
	Lanes int // float32s in a vector
	// Vectors is the tile width at which the microkernels run best.
	Vectors int

	Dense   Microkernels
	Strided []func(*Tile) // Vectors wide, by rows-1
	// Sparse is by vectors-1. It is nil where loads are too slow to feed every multiply-add.
	Sparse      []func(*Sparse)
	Nonzeros    func(*Nonzeros)
	Depthwise   map[int]Microkernels // by the lanes in a group; 1 is always there
	Windows     map[WindowSize]func(*Window)
	Unfold      [2]func(*Unfold) // by stride, less 1
	Transposers []Transposer     // tallest first
	Peaks       func(*Peaks)
	Winograd    map[F]Transforms
}

// Microkernels holds a kernel for each size of tile: [vectors-1][rows-1].
type Microkernels [][]func(*Tile)

// WindowSize is what a sliding-window kernel is built for.
type WindowSize struct{ Width, Stride int }

// Transposer transposes blocks of Rows by 4 elements.
type Transposer struct {
	Rows int
	Run  func(*Transpose)
}

// F names Winograd's algorithm F(M, K) for one axis. It gives M outputs of a
// kernel of K taps from N inputs, with N multiplications. F{1, 1} is the identity.
type F struct{ M, K int }

// N returns the inputs of a tile.
func (f F) N() int { return f.M + f.K - 1 }

// Transforms takes lines into and out of the Winograd domain.
type Transforms struct{ In, Out func(*Transform) }

// Matrices define an [F]. They are row-major: In is N×N, Out is M×N and Weights is N×K.
type Matrices struct {
	In, Out []float32
	Weights []float64
}

// Available returns the sets that this processor can run, fastest first.
func Available() []*Set { return append(accelerated(), portable) }

// Active returns the set that the environment variable CONVTUNE_ISA names, or else the fastest.
var Active = sync.OnceValues(func() (*Set, error) { return choose(os.Getenv("CONVTUNE_ISA")) })

func choose(name string) (*Set, error) {
	var names []string
	for _, set := range AvailableInt8() { // these tell more instruction sets apart
		if name == "" || strings.EqualFold(name, set.Name) {
			return Available()[slices.IndexFunc(Available(), func(s *Set) bool { return s.Name == set.Base })], nil
		}
		names = append(names, set.Name)
	}
	return nil, fmt.Errorf("CONVTUNE_ISA: instruction set %q is not one that runs here: %s", name, strings.Join(names, ", "))
}
