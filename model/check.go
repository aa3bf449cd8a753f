package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/operator"
)

const (
	maxDepth   = 64 // Python allows 100 levels of indentation
	maxWork    = 48
	maxTests   = 8    // in one correction
	maxPercent = 1000 // all corrections together
	maxRate    = 1e30 // keeps every estimate finite
)

// check reports the first flaw that could make a decision loop, panic or name
// an unknown backend. It returns each leaf's ranking as indices.
func (s *Spec) check() (rankings [][]int, err error) {
	if len(s.Backends) == 0 {
		return nil, errors.New("it has no backends")
	}
	index := map[string]int{}
	for i, b := range s.Backends {
		if _, twice := index[b.Name]; twice || b.Name == "" {
			return nil, fmt.Errorf("the backend name %.40q is empty or repeated", b.Name)
		}
		index[b.Name] = i
	}
	if err := errors.Join(checkTree(s.Nodes), s.checkCosts()); err != nil {
		return nil, err
	}
	rankings = make([][]int, len(s.Nodes))
	for i, node := range s.Nodes {
		if node.IsLeaf() {
			if rankings[i], err = indices(node.Ranking, index); err != nil {
				return nil, fmt.Errorf("node %d %w", i, err)
			}
		}
	}
	return rankings, nil
}

// bind returns the operator, and makes the features its own. Their text alone does not say whose they are.
func (s *Spec) bind() (op operator.Operator, err error) {
	if err := operator.Check(s.Settings, s.Operator, s.Backends...); err != nil {
		return nil, err
	}
	op = operator.For(s.Operator)
	bind := func(f *features.Feature) {
		if f.Vocabulary() != op.Terms() && err == nil {
			*f, err = op.Terms().Parse(f.String())
		}
	}
	bindTests := func(tests []Test) {
		for i := range tests {
			bind(&tests[i].Feature)
		}
	}
	for i := range s.Nodes {
		bind(&s.Nodes[i].If.Feature)
	}
	for i := range s.Measured {
		bind(&s.Measured[i].Feature)
	}
	for i := range s.Features {
		bind(&s.Features[i].Feature)
	}
	for i := range s.Work {
		bind(&s.Work[i])
	}
	for _, cost := range s.Costs {
		for _, segment := range cost.Tariffs {
			bindTests(segment.When)
		}
		for _, tree := range cost.Corrections {
			bindTests(tree.Tests)
		}
	}
	return op, err
}

func indices(ranking []string, index map[string]int) ([]int, error) {
	if len(ranking) != len(index) {
		return nil, fmt.Errorf("ranks %d backends, but there are %d", len(ranking), len(index))
	}
	order, seen := make([]int, len(ranking)), make([]bool, len(ranking))
	for rank, name := range ranking {
		i, known := index[name]
		if !known || seen[i] {
			return nil, fmt.Errorf("ranks %.40q, which is unknown or repeated", name)
		}
		order[rank], seen[i] = i, true
	}
	return order, nil
}

func checkTree(nodes []Node) error {
	if len(nodes) == 0 {
		return errors.New("it has no tree")
	}
	depth := make([]int, len(nodes))
	for i, node := range nodes {
		switch {
		case i > 0 && depth[i] == 0:
			return fmt.Errorf("node %d has no parent", i)
		case depth[i] > maxDepth:
			return fmt.Errorf("the tree is more than %d tests deep", maxDepth)
		case node.IsLeaf() && node.Then == 0 && node.Else == 0:
			continue
		case node.IsLeaf() || len(node.If.Feature.Num) == 0:
			return fmt.Errorf("node %d must have either a ranking or a test", i)
		}
		for _, child := range [...]int{node.Then, node.Else} {
			if child <= i || child >= len(nodes) || depth[child] > 0 {
				return fmt.Errorf("node %d leads to node %d, which is missing, shared or part of a cycle", i, child)
			}
			depth[child] = depth[i] + 1
		}
	}
	return nil
}

func (s *Spec) checkCosts() error {
	if len(s.Costs) > 0 && len(s.Costs) != len(s.Backends) {
		return fmt.Errorf("it has costs for %d of %d backends", len(s.Costs), len(s.Backends))
	}
	if len(s.Work) > maxWork {
		return fmt.Errorf("its costs have %d kinds of work, but may have at most %d", len(s.Work), maxWork)
	}
	badSegment := func(t Tariff) bool {
		return len(t.Rates) != len(s.Work) || slices.ContainsFunc(t.Rates, func(r float64) bool { return r < 0 || r > maxRate })
	}
	badCorrection := func(c Correction) bool { return len(c.Tests) > maxTests || len(c.Percent) != 1<<len(c.Tests) }
	for i, c := range s.Costs {
		if slices.ContainsFunc(c.Tariffs, badSegment) || slices.ContainsFunc(c.Corrections, badCorrection) {
			return fmt.Errorf("the cost of %.40q is malformed", s.Backends[i].Name)
		}
	}
	return nil
}
