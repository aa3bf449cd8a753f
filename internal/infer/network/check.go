package network

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/text"
)

const (
	firstOpset, lastOpset = 7, 26
	// maxFaults keeps the error of a file that is nothing like a model readable.
	maxFaults = 100
)

// isExchanged reports whether an input or an output may have a dtype.
func isExchanged(dtype graph.DType) bool { return dtype.Bits() >= 8 && dtype != graph.BFloat16 }

// checker collects all that a model uses and the runner lacks.
type checker struct {
	faults []string
	places map[string][]string // where each fault is
}

// check fails on what is not supported, and then on what makes no sense.
func (n *Network) check() (damage error) {
	c := checker{places: map[string][]string{}}
	if opset := n.code.opset; opset < firstOpset || opset > lastOpset {
		c.add(fmt.Sprintf("opset %d, as they go from %d to %d", opset, firstOpset, lastOpset), "")
	}
	for _, in := range n.Inputs {
		c.dtype(isExchanged(in.DType), in.DType, "input", in.Name)
	}
	for _, out := range n.Outputs {
		c.dtype(out.DType == 0 || isExchanged(out.DType), out.DType, "output", out.Name)
	}
	for _, in := range n.code.instructions {
		if damage = cmp.Or(damage, in.err); in.err == nil {
			c.instruction(in, n.code.slots)
		}
	}
	return cmp.Or(c.err(), damage)
}

func (c *checker) add(fault, place string) {
	if c.places[fault] == nil {
		c.faults = append(c.faults, fault)
	}
	c.places[fault] = append(c.places[fault], place)
}

func (c *checker) err() error {
	if c.faults == nil {
		return nil
	}
	lines := []string{"the model uses what is not supported:"}
	for _, fault := range c.faults[:min(len(c.faults), maxFaults)] {
		switch places := c.places[fault]; {
		case len(places) > 1:
			fault += fmt.Sprintf(", in %s and %d more", places[0], len(places)-1)
		case places[0] != "":
			fault += ", in " + places[0]
		}
		lines = append(lines, fault)
	}
	if more := len(c.faults) - maxFaults; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return classified{errors.New(strings.Join(lines, "\n  ")), ErrUnsupported}
}

func (c *checker) dtype(supported bool, dtype graph.DType, kind, name string) {
	if !supported {
		c.add(fmt.Sprint("the dtype ", dtype), kind+" "+graph.Quote(name))
	}
}

func (c *checker) instruction(in *instruction, slots []slot) {
	add := func(format string, args ...any) {
		c.add(fmt.Sprintf(format, append(args, text.Line(in.operator))...), "node "+graph.Quote(in.Name))
	}
	dtype := func(dtype graph.DType) { c.dtype(dtype.Bits() > 0, dtype, "node", in.Name) }
	if in.op == nil {
		add("the operator %.100s")
		return
	}
	for _, key := range slices.Sorted(maps.Keys(in.attributes)) {
		a := in.attributes[key]
		if fault := in.op.refuses(key, a); fault != "" {
			add("%.100[2]s with the attribute %.100[1]s", text.Line(fault))
		}
		if a.Tensor != nil {
			dtype(a.Tensor.DType)
		}
		if (key == "to" || key == "dtype" || key == "output_dtype") && len(a.Ints) == 1 && a.Ints[0] != 0 {
			dtype(graph.DType(a.Ints[0]))
		}
	}
	for _, s := range in.inputs {
		if t := slots[s].stored; t != nil {
			dtype(t.DType)
		}
	}
	for i, s := range in.outputs {
		if i >= max(in.op.outputs, 1) && slots[s].last >= 0 {
			add("output %d of %.100s", i+1)
		}
	}
}

// refuses returns an attribute, with its value if that is at fault, or "" if the operator takes it.
func (op *operator) refuses(key string, a *graph.Attribute) string {
	for spec := range strings.FieldsSeq(op.attributes) {
		name, choices, limited := strings.Cut(spec, "=")
		if name != key {
			continue
		}
		values := a.Texts
		if len(a.Ints) > 0 {
			values = []string{fmt.Sprint(a.Ints[0])}
		}
		for _, value := range values {
			if limited && value != "" && !slices.Contains(strings.Split(choices, "|"), value) {
				return key + "=" + value
			}
		}
		return ""
	}
	return key
}
