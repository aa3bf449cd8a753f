package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
)

// The picture shows the busiest part of the tree. Sizes are in pixels.
const (
	maxRows, maxDepth    = 14, 5
	rowHeight, gapWidth  = 44.0, 44.0
	letterWidth, padding = 7.0, 16.0
	endWidth             = 210.0
)

// treeView is the tree as a picture of its top, and in full as an outline.
type treeView struct {
	Root          *node
	Width, Height float64
	Forks, Ends   []*node
	Edges         []edge
	Terms         []features.Term // that the tests use
}

// LeastWidth is where the picture stops shrinking and starts to scroll.
func (v treeView) LeastWidth() int { return int(0.8 * v.Width) }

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
	opened  bool // the picture shows its children
}

type edge struct {
	Path, Label           string
	Width, LabelX, LabelY float64
}

// Feature returns the left side of the node's test.
func (n *node) Feature() string { return strings.ReplaceAll(n.If.Feature.String(), "*", "·") }

// Limit returns the rest of the test.
func (n *node) Limit() string { return fmt.Sprint("≤ ", n.If.Threshold) }

func newTreeView(m *model.Model, colours palette) treeView {
	v := treeView{Root: newNode(m.Nodes(), 0, 0, colours)}
	for _, n := range m.Nodes() {
		v.Terms = append(append(v.Terms, n.If.Feature.Num...), n.If.Feature.Den...)
	}
	slices.Sort(v.Terms)
	v.Terms = slices.Compact(v.Terms)

	v.Forks = openBusiest(v.Root)
	var widths [maxDepth]float64
	for _, n := range v.Forks {
		n.Width = padding + letterWidth*float64(max(utf8.RuneCountInString(n.Feature()), utf8.RuneCountInString(n.Limit())))
		widths[n.Depth] = max(widths[n.Depth], n.Width+gapWidth)
	}
	lefts := [maxDepth + 1]float64{1}
	for depth, width := range widths {
		lefts[depth+1] = lefts[depth] + width
	}
	v.place(v.Root, lefts)
	v.Width, v.Height = lefts[maxDepth]+endWidth, rowHeight*float64(len(v.Ends))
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
func openBusiest(root *node) (opened []*node) {
	hidden := func(n *node) float64 { return float64(n.Shapes) * (1 - n.Mix[0].Share) }
	for closed := []*node{root}; len(opened)+1 < maxRows; {
		closed = slices.DeleteFunc(closed, func(n *node) bool { return n.opened || n.IsLeaf() || n.Depth == maxDepth })
		if len(closed) == 0 {
			break
		}
		n := slices.MaxFunc(closed, func(a, b *node) int { return cmp.Compare(hidden(a), hidden(b)) })
		n.opened = true
		opened, closed = append(opened, n), append(closed, n.Children...)
	}
	return opened
}

// place gives each end of the picture a row, and puts each fork between its children.
func (v *treeView) place(n *node, lefts [maxDepth + 1]float64) {
	if !n.opened {
		n.X, n.Y = lefts[maxDepth], rowHeight*(float64(len(v.Ends))+0.5)
		v.Ends = append(v.Ends, n)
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
			Label: child.Answer, LabelX: to - 4, LabelY: child.Y + math.Copysign(11, child.Y-n.Y),
		})
	}
}
