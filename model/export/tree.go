package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/formats/codegen"
	"github.com/convtune/convtune/model"
)

// node is a part of the model's tree, reduced to what decides the first choice.
type node struct {
	// A branch tests, and has both children.
	test      model.Test
	then, els *node

	// A leaf returns the first of guarded whose rule allows the shape, else otherwise, which may be nil.
	guarded   []*codegen.Backend
	otherwise *codegen.Backend

	leaves int
	terms  codegen.TermSet // needed here or below
}

// reduce builds the node for nodes[i]. A branch whose sides choose alike is dropped.
func (p program) reduce(nodes []model.Node, i int) *node {
	if nodes[i].IsLeaf() {
		return p.leaf(nodes[i].Ranking)
	}
	n := &node{test: nodes[i].If, then: p.reduce(nodes, nodes[i].Then), els: p.reduce(nodes, nodes[i].Else)}
	n.leaves = n.then.leaves + n.els.leaves
	if n.leaves == 2 && n.then.otherwise == n.els.otherwise && slices.Equal(n.then.guarded, n.els.guarded) {
		return n.then
	}
	n.terms = codegen.TermsOf(n.test.Feature)
	for t := range n.terms {
		n.terms[t] = n.terms[t] || n.then.terms[t] || n.els.terms[t]
	}
	return n
}

// leaf follows [model.Model.Select]: the first backend that is allowed, else
// the first whose rule is only inferred.
func (p program) leaf(ranking []string) *node {
	n := &node{leaves: 1}
	for _, name := range ranking {
		b := p.Backend(name)
		if b == nil {
			continue
		}
		if len(b.Rule) == 0 {
			n.otherwise = b
			break
		}
		if !slices.ContainsFunc(n.guarded, func(g *codegen.Backend) bool { return needsAllOf(b, g) }) { // or it could only be reached to fail too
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

func needsAllOf(b, other *codegen.Backend) bool {
	return !slices.ContainsFunc(other.Rule, func(c conv.Condition) bool { return !slices.Contains(b.Rule, c) })
}

// statements returns the lines of a node, given the terms that are in scope.
//
// Each term is declared once, as late as all its uses allow. The smaller side of
// a branch is nested and the larger one follows it, so even the deepest tree
// indents by no more than the logarithm of its leaves.
func (p program) statements(n *node, declared codegen.TermSet) (lines []string) {
	if n.then == nil {
		for _, b := range n.guarded {
			lines = append(lines, p.If(fmt.Sprintf(p.Call, b.Fits), p.returning(b))...)
		}
		return append(lines, p.returning(n.otherwise))
	}
	tested := codegen.TermsOf(n.test.Feature)
	for t := range features.Term(features.NumTerms) {
		if !declared[t] && (tested[t] || n.then.terms[t] && n.els.terms[t]) {
			declared[t] = true
			lines = append(lines, p.Declare(t, p.Floats))
		}
	}
	condition, nested, rest := n.test.String(), n.then, n.els
	if nested.leaves > rest.leaves {
		condition, nested, rest = strings.Replace(condition, "<=", ">", 1), rest, nested
	}
	return slices.Concat(lines, p.If(condition, p.statements(nested, declared)...), p.statements(rest, declared))
}

func (p program) returning(b *codegen.Backend) string {
	if b == nil {
		return fmt.Sprintf(p.Return, p.None)
	}
	return fmt.Sprintf(p.Return, b.Value)
}
