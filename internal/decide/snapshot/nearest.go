package snapshot

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/profile"
)

// Near is a measured shape and its distance from another: the number of doublings
// or halvings of fields that part the two, to two decimals.
type Near struct {
	Shape    profile.Shape
	Distance float64
}

// Nearest returns up to n other measured shapes, nearest first. The first call
// on a profile builds an index.
func (p *Profile) Nearest(shape profile.Shape, n int) []Near {
	p.indexOnce.Do(func() {
		points := make([]point, 0, p.Measured.Len())
		for shape := range p.Measured.Shapes() {
			points = append(points, point{p.Op().Coordinates(shape), shape})
		}
		p.index = newKDTree(points)
	})
	s := search{from: point{p.Op().Coordinates(shape), shape}, limit: n, radius: math.MaxFloat32}
	s.visit(p.index, make(coordinates, len(s.from.at)), 0)
	return s.found
}

// coordinates are those of [operator.Operator.Coordinates].
type coordinates []float32

func (a coordinates) distance(b coordinates) (sum float32) {
	for i := range a {
		sum += float32(math.Abs(float64(a[i] - b[i])))
	}
	return sum
}

type point struct {
	at    coordinates
	shape profile.Shape
}

// kdTree is a leaf of points, or two trees that lie below and above a threshold.
type kdTree struct {
	points       []point
	axis         int
	threshold    float32
	below, above *kdTree
}

// newKDTree splits at the middle of the widest axis, which needs no sorting.
func newKDTree(points []point) *kdTree {
	const leafSize = 64
	t := &kdTree{points: points}
	if len(points) <= leafSize {
		return t
	}
	low, high := slices.Clone(points[0].at), slices.Clone(points[0].at)
	for i := range points {
		for axis, x := range points[i].at {
			if x < low[axis] {
				low[axis] = x
			} else if x > high[axis] {
				high[axis] = x
			}
		}
	}
	for axis := range low {
		if high[axis]-low[axis] > high[t.axis]-low[t.axis] {
			t.axis = axis
		}
	}
	t.threshold = (low[t.axis] + high[t.axis]) / 2
	below := 0
	for i := range points {
		if points[i].at[t.axis] < t.threshold {
			points[i], points[below] = points[below], points[i]
			below++
		}
	}
	if below > 0 { // else they lie in one place
		t.points, t.below, t.above = nil, newKDTree(points[:below]), newKDTree(points[below:])
	}
	return t
}

// search gathers the points that are nearest to one.
type search struct {
	from   point
	limit  int
	found  []Near
	radius float32 // within which a point may still count
}

// visit searches a tree whose points lie at least gaps away along each axis, and their sum in all.
func (s *search) visit(t *kdTree, gaps coordinates, sum float32) {
	if sum > s.radius {
		return
	}
	for i := range t.points {
		if d := s.from.at.distance(t.points[i].at); d <= s.radius && t.points[i].shape != s.from.shape {
			s.add(Near{t.points[i].shape, math.Round(100*float64(d)) / 100})
		}
	}
	if t.below == nil {
		return
	}
	near, far, gap := t.above, t.below, s.from.at[t.axis]-t.threshold
	if gap < 0 {
		near, far, gap = far, near, -gap
	}
	s.visit(near, gaps, sum)
	before := gaps[t.axis]
	gaps[t.axis] = gap
	s.visit(far, gaps, sum+gap-before)
	gaps[t.axis] = before
}

func (s *search) add(n Near) {
	at, _ := slices.BinarySearchFunc(s.found, n, func(a, b Near) int {
		if a.Distance == b.Distance {
			return CompareShapes(a.Shape, b.Shape)
		}
		return cmp.Compare(a.Distance, b.Distance)
	})
	if s.found = slices.Insert(s.found, at, n); len(s.found) >= s.limit {
		s.found = s.found[:s.limit]
		s.radius = float32(s.found[s.limit-1].Distance) + 0.01 // a tie after rounding may go first
	}
}
