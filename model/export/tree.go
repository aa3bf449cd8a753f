package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/formats/codegen"
	"github.com/convtune/convtune/model"
)

// node is a part of the model's tree, reduced to the backends that the file has.
type node struct {
	// A branch tests, and has both children.
	test      model.Test
	then, els *node

	result string // a leaf's statement

	leaves int
	terms  codegen.TermSet // needed here or below
}

// reduce builds the node for nodes[i]. A branch whose sides rank alike is dropped.
func (p program) reduce(nodes []model.Node, i int) *node {
	if nodes[i].IsLeaf() {
		return p.leaf(nodes[i].Ranking)
	}
	n := &node{test: nodes[i].If, then: p.reduce(nodes, nodes[i].Then), els: p.reduce(nodes, nodes[i].Else)}
	n.leaves = n.then.leaves + n.els.leaves
	if n.leaves == 2 && n.then.result == n.els.result {
		return n.then
	}
	n.terms = codegen.TermsOf(n.test.Feature)
	for t := range n.terms {
		n.terms[t] = n.terms[t] || n.then.terms[t] || n.els.terms[t]
	}
	return n
}

// leaf returns one of the file's rankings, with a comment that names its best few.
func (p program) leaf(ranking []string) *node {
	const shown = 3
	var names, values []string
	for _, name := range ranking {
		if b := p.Backend(name); b != nil {
			names, values = append(names, name), append(values, b.Value)
		}
	}
	key := strings.Join(values, ",")
	if _, seen := p.rankings[key]; !seen {
		p.rankings[key], p.Rankings = len(p.Rankings), append(p.Rankings, values)
	}
	if len(names) > shown {
		names = append(names[:shown], "...")
	}
	return &node{leaves: 1, result: fmt.Sprintf(p.Ranking, p.rankings[key]) + p.Comment(strings.Join(names, ", "))}
}

// statements returns the lines of a node, given the terms that are in scope.
//
// Each term is declared once, as late as all its uses allow. The smaller side of
// a branch is nested and the larger one follows it, so even the deepest tree
// indents by no more than the logarithm of its leaves.
func (p program) statements(n *node, declared codegen.TermSet) (lines []string) {
	if n.then == nil {
		return []string{n.result}
	}
	tested := codegen.TermsOf(n.test.Feature)
	for t := range features.Term(features.NumTerms) {
		if !declared[t] && (tested[t] || n.then.terms[t] && n.els.terms[t]) {
			declared[t] = true
			lines = append(lines, p.Declare(t, p.Floats))
		}
	}
	condition, nested, rest := p.Local(n.test.String()), n.then, n.els
	if nested.leaves > rest.leaves {
		condition, nested, rest = strings.Replace(condition, "<=", ">", 1), rest, nested
	}
	return slices.Concat(lines, p.If(condition, p.statements(nested, declared)...), p.statements(rest, declared))
}
