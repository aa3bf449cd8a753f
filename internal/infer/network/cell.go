package network

import (
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// cell is one direction of a recurrent operator. Its loop takes so many rows of the batch
// together. The result is the hidden state of each step, and then the last states.
type cell struct {
	cellKind
	steps, batch, hidden  int
	direction, directions int
	rows, width           int // of an item, and of a panel of the weights
	functions             []*vector.Function
	clip                  *vector.Function // may be nil

	reverse, coupled, peeps bool
	resetsLater             bool // a GRU's reset gate applies to the product, not to the state
	quantized               bool // the state is rounded to 8 bits for the product
}

// The inputs of a cell's loop are the length of each row, and then these for each direction.
const (
	inputProducts = iota
	firstPanels
	secondPanels // for a GRU's last gate, if it is reset first
	extraWeights // an LSTM's peepholes, or the bias of a GRU's products
	initialStates
	cellInputs = initialStates + 2
)

type matrix = vector.Matrix

// cellState is the operands of one step.
type cellState struct {
	*vector.Thread
	inputs                [cellInputs][]float32
	rows, hidden          int
	odd                   bool   // steps take the weights in reverse
	x, h, c, gates, spare matrix // x is the input's share of the gates
}

// gate returns one of several that lie side by side.
func (s *cellState) gate(m matrix, i int) matrix {
	return matrix{Data: m.Data[i*s.hidden:], Stride: m.Stride}
}

func (s *cellState) apply(f *vector.Function, dst matrix, operands ...matrix) {
	s.Apply(f, s.rows, s.hidden, dst, operands...)
}

// run takes the rows of the batch from the first on.
func (c *cell) run(t vector.Task, first int) {
	lengths := vector.In[int64](t, 0)[first:min(first+c.rows, c.batch)]
	if slices.Min(lengths) < 0 || slices.Max(lengths) > int64(c.steps) {
		vector.Fail("has sequence lengths from %d to %d, for %d steps", slices.Min(lengths), slices.Max(lengths), c.steps)
	}
	if slices.Min(lengths) == slices.Max(lengths) {
		c.runRows(t, first, len(lengths), int(lengths[0]))
		return
	}
	for i, length := range lengths {
		c.runRows(t, first+i, 1, int(length))
	}
}

func (c *cell) runRows(t vector.Task, first, rows, length int) {
	size, all := rows*c.hidden, c.gates*c.hidden
	output := func(step int) []float32 {
		return vector.Out[float32](t)[((step*c.directions+c.direction)*c.batch+first)*c.hidden:][:size]
	}
	scratch := vector.Scratch[float32](t.Thread, rows*all+size)
	s := &cellState{
		Thread: t.Thread, rows: rows, hidden: c.hidden, gates: matrix{Data: scratch[size:], Stride: all}, spare: matrix{Data: scratch, Stride: c.hidden},
		h: matrix{Data: output(c.steps), Stride: c.hidden}, c: matrix{Data: output(c.steps + c.states - 1), Stride: c.hidden},
	}
	for i := range s.inputs {
		s.inputs[i] = vector.In[float32](t, c.direction*cellInputs+1+i)
	}
	for i := range c.states {
		copy(output(c.steps+i), s.inputs[initialStates+i][first*c.hidden:])
	}
	for step := length; step < c.steps; step++ {
		clear(output(step))
	}
	for i := 0; i < length && !t.Cancelled(); i++ {
		step := i
		if s.odd = i%2 == 1; c.reverse {
			step = length - 1 - i
		}
		s.x = matrix{Data: s.inputs[inputProducts][(step*c.batch+first)*all:], Stride: all}
		switch c.gates {
		case lstmCell.gates:
			c.lstm(s)
		case gruCell.gates:
			c.gru(s)
		default:
			c.plain(s)
		}
		copy(output(step), s.h.Data)
	}
}

// multiply sets so many gates to start + state*weights.
func (c *cell) multiply(s *cellState, dst, start, state matrix, panels, gates int) {
	s.Multiply(dst, start, state, s.inputs[panels], s.rows, gates*c.hidden, c.hidden, c.width, s.odd)
}

// activate applies one of the functions to so many gates.
func (c *cell) activate(s *cellState, function int, m matrix, gates int) {
	if c.clip != nil {
		s.Apply(c.clip, s.rows, gates*c.hidden, m, m)
	}
	s.Apply(c.functions[function], s.rows, gates*c.hidden, m, m)
}

func (c *cell) plain(s *cellState) {
	c.multiply(s, s.gates, s.x, s.h, firstPanels, 1)
	c.activate(s, 0, s.gates, 1)
	s.apply(vector.Identity, s.h, s.gates)
}

func (c *cell) gru(s *cellState) {
	update, reset, candidate := s.gates, s.gate(s.gates, 1), s.gate(s.gates, 2)
	if c.resetsLater {
		c.multiply(s, s.gates, matrix{Data: s.inputs[extraWeights]}, s.h, firstPanels, 3)
		s.Apply(vector.Add, s.rows, 2*c.hidden, s.gates, s.gates, s.x)
		c.activate(s, 0, s.gates, 2)
		s.apply(vector.MulAdd, candidate, reset, candidate, s.gate(s.x, 2))
	} else {
		c.multiply(s, s.gates, s.x, s.h, firstPanels, 2)
		c.activate(s, 0, s.gates, 2)
		s.apply(vector.Mul, reset, reset, s.h)
		c.multiply(s, candidate, s.gate(s.x, 2), reset, secondPanels, 1)
	}
	c.activate(s, 1, candidate, 1)
	s.apply(vector.Sub, s.h, s.h, candidate)
	s.apply(vector.MulAdd, s.h, update, s.h, candidate)
}

func (c *cell) lstm(s *cellState) {
	input, output, forget, candidate, state := s.gates, s.gate(s.gates, 1), s.gate(s.gates, 2), s.gate(s.gates, 3), s.h
	if c.quantized {
		state = s.spare
		roundTo8Bits(state.Data[:s.rows*c.hidden], s.h.Data)
	}
	c.multiply(s, s.gates, s.x, state, firstPanels, 4)
	peep := func(gate matrix, i int) {
		s.apply(vector.MulAdd, gate, s.gate(matrix{Data: s.inputs[extraWeights]}, i), s.c, gate)
		c.activate(s, 0, gate, 1)
	}
	if c.peeps {
		peep(input, 0)
		peep(forget, 2)
	} else {
		c.activate(s, 0, s.gates, 3)
	}
	c.activate(s, 1, candidate, 1)
	if c.coupled { // it forgets as much as it takes in
		s.apply(vector.Sub, candidate, candidate, s.c)
	} else {
		s.apply(vector.Mul, s.c, s.c, forget)
	}
	s.apply(vector.MulAdd, s.c, input, candidate, s.c)
	if c.peeps {
		peep(output, 1)
	}
	s.apply(c.functions[2], s.h, s.c)
	s.apply(vector.Mul, s.h, s.h, output)
}
