package graph

import (
	"bufio"
	"fmt"
	"hash/maphash"
	"io"
)

var errTooManySteps = fmt.Errorf("the model has more than %d nodes and connections, with its functions expanded", maxSteps)

// checkLimits decodes a model without keeping it, so that one past a limit is
// refused before it takes memory.
func checkLimits(source io.Reader) error {
	c := &counter{seed: maphash.MakeSeed(), functions: map[uint64]span{}}
	d := &decoder{in: bufio.NewReader(source), source: source, maxNumbers: MaxValues, counter: c}
	if _, err := read(d); err != nil {
		return err
	}
	if c.expand(c.main, 1, maxSteps) < 0 {
		return errTooManySteps
	}
	return nil
}

// counter counts the steps that evaluating a model could take.
type counter struct {
	steps      int
	spanned    int      // steps in the spans so far
	operators  []uint64 // a hash of each node's
	seed       maphash.Seed
	main, last span
	numbers    [MaxValues + 1]float64 // room for every list in turn
	functions  map[uint64]span
}

// span is the main graph or a function: its own steps, and its range of operators.
type span struct{ steps, from, to int32 }

// expand takes a span's steps, and those of the functions that it calls, from
// what is left. It stops once that is negative.
func (c *counter) expand(s span, depth, left int) int {
	left -= int(s.steps)
	for _, operator := range c.operators[s.from:s.to] {
		if body, ok := c.functions[operator]; ok && depth < maxDepth && left >= 0 {
			left = c.expand(body, depth+1, left)
		}
	}
	return left
}

// The methods below do nothing on a nil counter, which is that of the pass that keeps the model.

// add counts a node, or an input, output, attribute or stored tensor.
func (c *counter) add() {
	if c != nil {
		c.steps++
	}
}

func (c *counter) addNode(n *Node) {
	if c != nil {
		c.steps++
		c.operators = append(c.operators, maphash.Comparable(c.seed, n.functionID()))
	}
}

// endGraph and endFunction take what was counted since either was last called.
func (c *counter) endGraph() {
	if c != nil {
		c.main = c.endSpan()
	}
}

func (c *counter) endFunction(id functionID) {
	if c != nil {
		c.functions[maphash.Comparable(c.seed, id)] = c.endSpan()
		c.steps++ // bounds the map
		c.spanned++
	}
}

func (c *counter) endSpan() span {
	c.last = span{int32(c.steps - c.spanned), c.last.to, int32(len(c.operators))}
	c.spanned = c.steps
	return c.last
}

func (c *counter) isPastLimit() bool { return c != nil && c.steps > maxSteps }
