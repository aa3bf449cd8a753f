package main

import (
	"math"
	"slices"
)

// winogradSize is F(m, k): m outputs of a kernel of k taps.
type winogradSize struct{ m, k int }

var winogradSizes = []winogradSize{{1, 1}, {2, 3}, {4, 3}, {6, 3}, {2, 5}, {4, 5}, {2, 7}}

// toomCook returns the algorithm's matrices. It evaluates polynomials at m+k-2
// points and at infinity. After 0 the points come in opposite pairs, which the
// kernels rely on.
func (f winogradSize) toomCook() (in, out, weights [][]float64) {
	points := []float64{0, 1, -1, 2, -2, 0.5, -0.5}[:f.m+f.k-2]
	for j, p := range points {
		others := slices.Delete(slices.Clone(points), j, j+1)
		scale := 1.0
		for _, q := range others {
			scale *= p - q
		}
		in = append(in, append(polynomial(others), 0))
		row := make([]float64, f.k)
		for i := range row {
			row[i] = math.Pow(p, float64(i)) / scale
		}
		weights = append(weights, row)
	}
	in = append(in, polynomial(points))
	weights = append(weights, append(make([]float64, f.k-1), 1))

	for i := range f.m {
		row := make([]float64, len(in))
		for j, p := range points {
			row[j] = math.Pow(p, float64(i))
		}
		out = append(out, row)
	}
	out[f.m-1][len(points)] = 1
	return in, out, weights
}

// polynomial returns the coefficients, lowest power first, of the monic
// polynomial with the given roots.
func polynomial(roots []float64) []float64 {
	c := []float64{1}
	for _, root := range roots {
		c = slices.Insert(c, 0, 0)
		for i := range len(c) - 1 {
			c[i] -= root * c[i+1]
		}
	}
	return c
}
