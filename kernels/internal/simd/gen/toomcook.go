package main

import (
	"math"
	"slices"
)

// winogradSizes are the sides of the output tiles.
var winogradSizes = []int{2, 4, 6}

// toomCook returns the matrices of F(m, 3), which evaluates polynomials at m+1
// points and at infinity. After 0 the points come in opposite pairs, which the
// kernels rely on.
func toomCook(m int) (in, out, weights [][]float64) {
	points := []float64{0, 1, -1, 2, -2, 0.5, -0.5}[:m+1]
	for j, p := range points {
		others := slices.Delete(slices.Clone(points), j, j+1)
		scale := 1.0
		for _, q := range others {
			scale *= p - q
		}
		in = append(in, append(polynomial(others), 0))
		weights = append(weights, []float64{1 / scale, p / scale, p * p / scale})
	}
	in = append(in, polynomial(points))
	weights = append(weights, []float64{0, 0, 1})

	for i := range m {
		row := make([]float64, m+2)
		for j, p := range points {
			row[j] = math.Pow(p, float64(i))
		}
		out = append(out, row)
	}
	out[m-1][m+1] = 1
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
