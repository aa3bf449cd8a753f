package graph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/vector"
)

const dependsOnData = "has a size that depends on the data"

// Call is one node with its inputs. Its methods give up on the node, by
// panicking with a *unknownShapeError, when what they are asked for is unknown or invalid.
type Call struct {
	*evaluator
	*Node
	scope      *scope
	Args       []*Tensor             // nil where an optional input is left out
	attributes map[string]*Attribute // the node's, with references resolved
	Parameters
}

// Parameters are what inference has made of a node's attributes and inputs. An
// operator sets those that it has.
type Parameters struct {
	Shape         conv.Shape // of a convolution
	Windows       []Window   // of a pool, for each axis after the channels
	Order         []int      // of a Transpose
	Ranges        []Range    // of a Slice
	Reduced       []int      // the axes of a reduction
	Before, After []int      // a Pad's, for each axis
	Scales        []float64  // a Resize's, for each axis
}

// Range is evenly spaced places along an axis.
type Range struct{ Axis, First, Count, Step int }

func newCall(e *evaluator, n *Node, s *scope) *Call {
	c := &Call{evaluator: e, Node: n, scope: s, Args: make([]*Tensor, len(n.Inputs)), attributes: map[string]*Attribute{}}
	for i, name := range n.Inputs {
		if name != "" {
			c.Args[i] = s.lookup(name)
		}
	}
	for name, a := range n.Attributes {
		if a.Reference != "" {
			a = s.attributes[a.Reference]
		}
		if a != nil {
			c.attributes[name] = a
		}
	}
	return c
}

func (c *Call) String() string {
	return fmt.Sprintf("operator %.100s (node %s)", c.Operator(), Quote(c.Path()))
}

// Path returns the node's name, after those of the calls that led to it.
func (c *Call) Path() string { return c.scope.prefix + cmp.Or(c.Name, c.Op) }

// Opset returns the version of the standard operators.
func (c *Call) Opset() int { return c.model.Opset }

func (c *Call) errorf(format string, args ...any) *unknownShapeError {
	return &unknownShapeError{cause: c.String() + " " + fmt.Sprintf(format, args...)}
}

// Require gives up on the node unless ok.
func (c *Call) Require(ok bool, format string, args ...any) {
	if !ok {
		panic(c.errorf(format, args...))
	}
}

// Has reports whether input i is given.
func (c *Call) Has(i int) bool { return i >= 0 && i < len(c.Args) && c.Args[i] != nil }

// arg returns input i, a tensor or a sequence of known size.
func (c *Call) arg(i int) *Tensor {
	c.Require(c.Has(i), "lacks input %d", i)
	if err := c.Args[i].err; err != nil {
		panic(err)
	}
	return c.Args[i]
}

// In returns input i, a tensor of known size.
func (c *Call) In(i int) *Tensor {
	c.Require(!c.arg(i).isSequence, "needs a tensor as input %d", i)
	return c.Args[i]
}

// ranked returns the sizes of input i, which needs at least so many axes.
func (c *Call) ranked(i, axes int) []int {
	t := c.In(i)
	if t.Rank() < axes {
		panic(c.errorf("needs %d axes in input %d, which is %s", axes, i, FormatDims(t.Dims)))
	}
	return slices.Clone(t.Dims)
}

func (c *Call) All() []*Tensor {
	tensors := []*Tensor{c.In(0)}
	for i := 1; i < len(c.Args); i++ {
		tensors = append(tensors, c.In(i))
	}
	return tensors
}

// values returns the elements of input i.
func (c *Call) values(i int) []float64 {
	t := c.In(i)
	if !t.Known() && t.Size() > 0 {
		c.Require(t.origin == "", "needs values from %s, which is not evaluated", t.origin)
		err := c.errorf("has a size that depends on the data or on external weights")
		err.sources = t.sources
		panic(err)
	}
	return t.Values
}

func (c *Call) scalar(i int) float64 {
	values := c.values(i)
	c.Require(len(values) == 1, "needs one number as input %d", i)
	return values[0]
}

// Numbers returns a parameter that old opsets give as an attribute and new ones
// as input i. It is empty if neither is there.
func (c *Call) Numbers(name string, i int) []float64 {
	if a := c.attributes[name]; a != nil {
		c.Require(len(a.Numbers) <= MaxValues, "has more than %d numbers in %s", MaxValues, name)
		return a.Numbers
	}
	if c.Has(i) {
		return c.values(i)
	}
	return nil
}

// NoInput is for a parameter that is only ever an attribute.
const NoInput = -1

func (c *Call) Ints(name string, i int) []int { return toInts(c.Numbers(name, i)) }

// list returns a parameter of n numbers, which all default to fill.
func (c *Call) list(name string, i, n, fill int) []int {
	list := c.Ints(name, i)
	if len(list) == 0 {
		return slices.Repeat([]int{fill}, n)
	}
	c.Require(len(list) == n, "has %d numbers in %s, but needs %d", len(list), name, n)
	return list
}

// Int returns an attribute that is one whole number.
func (c *Call) Int(name string, fallback int) int {
	if c.attributes[name] != nil {
		fallback = 0 // an encoder may leave out a zero
	}
	return c.list(name, NoInput, 1, fallback)[0]
}

// Float returns an attribute that is one number.
func (c *Call) Float(name string, fallback float32) float32 {
	if c.attributes[name] == nil {
		return fallback
	}
	return float32(append(slices.Clip(c.Numbers(name, NoInput)), 0)[0])
}

// Text returns an attribute that is a word, or "".
func (c *Call) Text(name string) string {
	if a := c.attributes[name]; a != nil {
		return a.Text
	}
	return ""
}

// index checks a position among n, which counts from the end if negative.
func (c *Call) index(i, n int) int {
	c.Require(-n <= i && i < n, "has the axis or index %d, but only %d to choose from", i, n)
	return (i + n) % n
}

// Axis returns the attribute of that name, counted from the start.
func (c *Call) Axis(fallback, rank int) int { return c.index(c.Int("axis", fallback), rank) }

// Axes returns the parameter of that name, or every axis if it is empty.
func (c *Call) Axes(i, rank int) []int {
	axes := c.Ints("axes", i)
	for j, axis := range axes {
		axes[j] = c.index(axis, rank)
		c.Require(!slices.Contains(axes[:j], axes[j]), "repeats axis %d", axis)
	}
	if len(axes) == 0 {
		for axis := range rank {
			axes = append(axes, axis)
		}
	}
	return axes
}

// broadcast returns the shape that all the shapes stretch to.
func (c *Call) broadcast(shapes ...[]int) (out []int) {
	for _, dims := range shapes {
		stretched, ok := vector.Broadcast(out, dims)
		if !ok {
			panic(c.errorf("cannot broadcast %s with %s", FormatDims(out), FormatDims(dims)))
		}
		out = stretched
	}
	return out
}
