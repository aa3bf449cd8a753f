package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
)

// The picture shows the busiest part of the tree. Sizes are in pixels.
const (
	maxRows, maxDepth     = 16, 7
	rowHeight, gapWidth   = 42.0, 40.0
	letterWidth, padding  = 7.0, 16.0
	minBarWidth, maxWidth = 226.0, 1250.0
)

// treeView is the tree as a picture of its top, and in full as an outline.
type treeView struct {
	Root               *node
	Width, Height      float64
	BarWidth           float64 // of a subtree, which has room for its summary
	Branches, Subtrees []*node
	Edges              []edge
	Terms              []features.Term // that the tests use
}

// node is a node of the model, with sums over the leaves below it.
type node struct {
	model.Node
	ID, Depth   int
	Answer      string // to its parent's test
	Children    []*node
	Leaves      int
	Mix         []portion // of first choices, weighed by shapes
	X, Y, Width float64   // in the picture: left end, middle line and length

	choices map[string]int
}

type edge struct {
	Path, Label           string
	Width, LabelX, LabelY float64
}

// Product returns the first line of the node's test: what is multiplied.
func (n *node) Product() string { return n.product(n.If.Feature.Num) }

// Divisor returns what begins the second line, if the test divides.
func (n *node) Divisor() string {
	switch den := n.If.Feature.Den; len(den) {
	case 0:
		return ""
	case 1:
		return "/ " + n.product(den) + " "
	default:
		return "/ (" + n.product(den) + ") "
	}
}

// Limit returns what ends the test.
func (n *node) Limit() string { return "≤ " + strconv.FormatFloat(n.If.Threshold, 'g', -1, 64) }

// Summary sums up what the leaves below the node rank first.
func (n *node) Summary() string {
	switch top := n.Mix[0]; {
	case len(n.Mix) == 1:
		return top.Name
	case top.Share > 0.6:
		return "mainly " + top.Name
	}
	return "mixed"
}

func (n *node) product(terms []features.Term) string {
	return strings.ReplaceAll(n.If.Feature.Vocabulary().Feature(terms, nil).String(), "*", "·")
}

// picksOf counts the measured shapes for which the tree ranks each backend first.
func picksOf(m *model.Model) map[string]int {
	if m == nil {
		return nil
	}
	return newNode(m.Nodes(), 0, 0, nil).choices
}

func newTreeView(m *model.Model, colours palette) (v treeView) {
	root := newNode(m.Nodes(), 0, 0, colours)
	for depth := maxDepth; ; depth-- {
		if v = picture(root, depth); v.Width <= maxWidth || depth == 1 {
			break
		}
	}
	for _, n := range m.Nodes() {
		if !n.IsLeaf() {
			v.Terms = append(append(v.Terms, n.If.Feature.Num...), n.If.Feature.Den...)
		}
	}
	slices.Sort(v.Terms)
	v.Terms = slices.Compact(v.Terms)
	return v
}

// picture lays out a column of tests for each depth, and then one of collapsed subtrees.
func picture(root *node, depth int) treeView {
	v := treeView{Root: root, Branches: openBusiest(root, depth)}
	widths := make([]float64, depth)
	for _, n := range v.Branches {
		letters := max(utf8.RuneCountInString(n.Product()), utf8.RuneCountInString(n.Divisor()+n.Limit()))
		n.Width = padding + letterWidth*float64(letters)
		widths[n.Depth] = max(widths[n.Depth], n.Width+gapWidth)
	}
	lefts := []float64{1}
	for i, width := range widths {
		lefts = append(lefts, lefts[i]+width)
	}
	v.place(root, lefts)
	v.BarWidth = minBarWidth
	for _, n := range v.Subtrees {
		v.BarWidth = max(v.BarWidth, letterWidth*float64(utf8.RuneCountInString(n.Summary()+" 999 leaves")))
	}
	v.Width, v.Height = lefts[depth]+v.BarWidth+4, rowHeight*float64(len(v.Subtrees))
	return v
}

func newNode(nodes []model.Node, id, depth int, colours palette) *node {
	n := &node{Node: nodes[id], ID: id, Depth: depth, choices: map[string]int{}}
	if n.IsLeaf() {
		n.Leaves, n.choices[n.Ranking[0]] = 1, max(n.Shapes, 1)
	} else {
		n.Shapes = 0
		n.Children = []*node{newNode(nodes, n.Then, depth+1, colours), newNode(nodes, n.Else, depth+1, colours)}
		n.Children[0].Answer, n.Children[1].Answer = "yes", "no"
	}
	for _, child := range n.Children {
		n.Leaves, n.Shapes = n.Leaves+child.Leaves, n.Shapes+child.Shapes
		for name, shapes := range child.choices {
			n.choices[name] += shapes
		}
	}
	n.Mix = colours.portions(n.choices)
	return n
}

// openBusiest opens branches until the picture is full, first those with the
// most shapes that their commonest choice does not describe.
func openBusiest(root *node, depth int) (opened []*node) {
	hidden := func(n *node) float64 { return float64(n.Shapes) * (1 - n.Mix[0].Share) }
	for closed := []*node{root}; len(opened)+1 < maxRows; {
		closed = slices.DeleteFunc(closed, func(n *node) bool { return n.IsLeaf() || n.Depth == depth || slices.Contains(opened, n) })
		if len(closed) == 0 {
			break
		}
		n := slices.MaxFunc(closed, func(a, b *node) int { return cmp.Compare(hidden(a), hidden(b)) })
		opened, closed = append(opened, n), append(closed, n.Children...)
	}
	return opened
}

// place gives each collapsed subtree a row, and puts each branch between its children.
func (v *treeView) place(n *node, lefts []float64) {
	if !slices.Contains(v.Branches, n) {
		n.X, n.Y = lefts[len(lefts)-1], rowHeight*(float64(len(v.Subtrees))+0.5)
		v.Subtrees = append(v.Subtrees, n)
		return
	}
	for _, child := range n.Children {
		v.place(child, lefts)
	}
	n.X, n.Y = lefts[n.Depth], (n.Children[0].Y+n.Children[1].Y)/2
	from, to := n.X+n.Width, lefts[n.Depth+1]
	for _, child := range n.Children {
		v.Edges = append(v.Edges, edge{
			Path:  fmt.Sprintf("M%g %gC%[3]g %[2]g %[3]g %[4]g %[5]g %[4]gH%[6]g", from, n.Y, (from+to)/2, child.Y, to, child.X),
			Width: math.Round(1 + 16*float64(child.Shapes)/float64(max(v.Root.Shapes, 1))),
			Label: child.Answer, LabelX: to - 6, LabelY: child.Y + math.Copysign(13, child.Y-n.Y),
		})
	}
}
