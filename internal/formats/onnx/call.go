package onnx

import (
	"fmt"
	"slices"
)

const dependsOnData = "has a size that depends on the data"

// call is one node with its inputs. Its methods give up on the node, by
// panicking with a *blocker, when what they are asked for is unknown or invalid.
type call struct {
	*evaluator
	*node
	scope      *scope
	args       []*tensor             // nil where an optional input is left out
	attributes map[string]*attribute // the node's, with references resolved
}

func newCall(e *evaluator, n *node, s *scope) *call {
	c := &call{e, n, s, make([]*tensor, len(n.inputs)), map[string]*attribute{}}
	for i, name := range n.inputs {
		if name != "" {
			c.args[i] = s.lookup(name)
		}
	}
	for name, a := range n.attributes {
		if a.reference != "" {
			a = s.attributes[a.reference]
		}
		if a != nil {
			c.attributes[name] = a
		}
	}
	return c
}

func (c *call) describe() string {
	op := c.op
	if c.domain != "" {
		op = c.domain + "." + op
	}
	return fmt.Sprintf("operator %.100s (node %s)", op, quote(c.scope.prefix+c.name))
}

func (c *call) blockerf(format string, args ...any) *blocker {
	return &blocker{c.describe() + " " + fmt.Sprintf(format, args...)}
}

func (c *call) require(ok bool, format string, args ...any) {
	if !ok {
		panic(c.blockerf(format, args...))
	}
}

func (c *call) has(i int) bool { return i >= 0 && i < len(c.args) && c.args[i] != nil }

// arg returns input i, a tensor or a sequence of known size.
func (c *call) arg(i int) *tensor {
	c.require(c.has(i), "lacks input %d", i)
	if stop := c.args[i].blocker; stop != nil {
		panic(stop)
	}
	return c.args[i]
}

// in returns input i, a tensor of known size.
func (c *call) in(i int) *tensor {
	c.require(!c.arg(i).isSequence, "needs a tensor as input %d", i)
	return c.args[i]
}

// ranked returns the sizes of input i, which needs at least so many axes.
func (c *call) ranked(i, axes int) []int {
	t := c.in(i)
	c.require(t.rank() >= axes, "needs %d axes in input %d, which is %s", axes, i, formatDims(t.dims))
	return slices.Clone(t.dims)
}

func (c *call) all() []*tensor {
	tensors := []*tensor{c.in(0)}
	for i := 1; i < len(c.args); i++ {
		tensors = append(tensors, c.in(i))
	}
	return tensors
}

// values returns the elements of input i.
func (c *call) values(i int) []float64 {
	t := c.in(i)
	c.require(t.known() || t.size() == 0 || t.origin == "", "needs values from %s, which is not evaluated", t.origin)
	c.require(t.known() || t.size() == 0, "has a size that depends on the data or on external weights")
	return t.values
}

func (c *call) scalar(i int) float64 {
	values := c.values(i)
	c.require(len(values) == 1, "needs one number as input %d", i)
	return values[0]
}

// numbers returns a parameter that old opsets give as an attribute and new ones
// as input i. It is empty if neither is there.
func (c *call) numbers(name string, i int) []float64 {
	if a := c.attributes[name]; a != nil {
		c.require(len(a.numbers) <= maxValues, "has more than %d numbers in %s", maxValues, name)
		return a.numbers
	}
	if c.has(i) {
		return c.values(i)
	}
	return nil
}

// noInput is for a parameter that is only ever an attribute.
const noInput = -1

func (c *call) ints(name string, i int) []int { return toInts(c.numbers(name, i)) }

// list returns a parameter of n numbers, which all default to fill.
func (c *call) list(name string, i, n, fill int) []int {
	list := c.ints(name, i)
	if len(list) == 0 {
		return slices.Repeat([]int{fill}, n)
	}
	c.require(len(list) == n, "has %d numbers in %s, but needs %d", len(list), name, n)
	return list
}

func (c *call) integer(name string, fallback int) int {
	if c.attributes[name] != nil {
		fallback = 0 // an encoder may leave out a zero
	}
	return c.list(name, noInput, 1, fallback)[0]
}

func (c *call) text(name string) string {
	if a := c.attributes[name]; a != nil {
		return a.text
	}
	return ""
}

// index checks a position among n, which counts from the end if negative.
func (c *call) index(i, n int) int {
	c.require(-n <= i && i < n, "has the axis or index %d, but only %d to choose from", i, n)
	return (i + n) % n
}

func (c *call) axis(fallback, rank int) int { return c.index(c.integer("axis", fallback), rank) }

// axes returns the parameter of that name, or every axis if it is empty.
func (c *call) axes(i, rank int) []int {
	axes := c.ints("axes", i)
	for j, axis := range axes {
		axes[j] = c.index(axis, rank)
		c.require(!slices.Contains(axes[:j], axes[j]), "repeats axis %d", axis)
	}
	if len(axes) == 0 {
		for axis := range rank {
			axes = append(axes, axis)
		}
	}
	return axes
}

// broadcast returns the shape that all the shapes stretch to.
func (c *call) broadcast(shapes ...[]int) []int {
	var out []int
	for _, dims := range shapes {
		for len(out) < len(dims) {
			out = slices.Insert(out, 0, 1)
		}
		tail := out[len(out)-len(dims):]
		for axis, d := range dims {
			if tail[axis] == 1 {
				tail[axis] = d
			} else if d != 1 && d != tail[axis] {
				panic(c.blockerf("cannot broadcast %s with %s", formatDims(out), formatDims(dims)))
			}
		}
	}
	return out
}

// with returns dims with one of them replaced.
func with(dims []int, axis, size int) []int {
	dims = slices.Clone(dims)
	dims[axis] = size
	return dims
}
