package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
)

// node is a part of the model's tree, reduced to what decides the first choice.
type node struct {
	// A branch tests, and has both children.
	test      model.Test
	then, els *node

	// A leaf returns the first of guarded whose rule allows the shape, else otherwise, which may be nil.
	guarded   []*backend
	otherwise *backend

	leaves int
	terms  termSet // needed here or below
}

type termSet [features.NumTerms]bool

// reduce builds the node for nodes[i]. A branch whose sides choose alike is dropped.
func (p *program) reduce(nodes []model.Node, i int) *node {
	if nodes[i].IsLeaf() {
		return p.leaf(nodes[i].Ranking)
	}
	n := &node{test: nodes[i].If, then: p.reduce(nodes, nodes[i].Then), els: p.reduce(nodes, nodes[i].Else)}
	n.leaves = n.then.leaves + n.els.leaves
	if n.leaves == 2 && n.then.otherwise == n.els.otherwise && slices.Equal(n.then.guarded, n.els.guarded) {
		return n.then
	}
	n.terms = p.termsOf(n.test)
	for t := range n.terms {
		n.terms[t] = n.terms[t] || n.then.terms[t] || n.els.terms[t]
	}
	return n
}

// leaf follows [model.Model.Select]: the first backend that is allowed, else
// the first whose rule is only inferred.
func (p *program) leaf(ranking []string) *node {
	n := &node{leaves: 1}
	for _, name := range ranking {
		b := p.backend(name)
		if b == nil {
			continue
		}
		if len(b.Rule) == 0 {
			n.otherwise = b
			break
		}
		if !slices.ContainsFunc(n.guarded, b.needsAllOf) { // or it could only be reached to fail too
			n.guarded = append(n.guarded, b)
		}
		if b.Inferred && n.otherwise == nil {
			n.otherwise = b
		}
	}
	if last := len(n.guarded) - 1; last >= 0 && n.guarded[last] == n.otherwise {
		n.guarded = n.guarded[:last]
	}
	return n
}

func (b *backend) needsAllOf(other *backend) bool {
	return !slices.ContainsFunc(other.Rule, func(c conv.Condition) bool { return !slices.Contains(b.Rule, c) })
}

// termsOf returns the terms in a test, and those that they are computed from.
func (p *program) termsOf(test model.Test) (set termSet) {
	for todo := slices.Concat(test.Feature.Num, test.Feature.Den); len(todo) > 0; todo = todo[1:] {
		set[todo[0]] = true
		todo = append(todo, p.terms[todo[0]].needs...)
	}
	return set
}

// statements returns the lines of a node, given the terms that are in scope.
//
// Each term is declared once, as late as all its uses allow. The smaller side of
// a branch is nested and the larger one follows it, so even the deepest tree
// indents by no more than the logarithm of its leaves.
func (p *program) statements(n *node, declared termSet) (lines []string) {
	if n.then == nil {
		for _, b := range n.guarded {
			lines = append(lines, p.when(fmt.Sprintf(p.call, b.Fits), p.returning(b))...)
		}
		return append(lines, p.returning(n.otherwise))
	}
	tested := p.termsOf(n.test)
	for t := range features.Term(features.NumTerms) {
		if !declared[t] && (tested[t] || n.then.terms[t] && n.els.terms[t]) {
			declared[t] = true
			lines = append(lines, fmt.Sprintf(p.declare, t, p.terms[t].value, t.Doc()))
		}
	}
	condition, nested, rest := n.test.String(), n.then, n.els
	if nested.leaves > rest.leaves {
		condition, nested, rest = strings.Replace(condition, "<=", ">", 1), rest, nested
	}
	return slices.Concat(lines, p.when(condition, p.statements(nested, declared)...), p.statements(rest, declared))
}

func (p *program) when(condition string, body ...string) []string {
	lines := []string{fmt.Sprintf(p.ifOpen, condition)}
	for _, line := range body {
		lines = append(lines, p.indent+line)
	}
	if p.ifClose != "" {
		lines = append(lines, p.ifClose)
	}
	return lines
}

func (p *program) returning(b *backend) string {
	if b == nil {
		return fmt.Sprintf(p.returns, p.none)
	}
	return fmt.Sprintf(p.returns, b.Value)
}
