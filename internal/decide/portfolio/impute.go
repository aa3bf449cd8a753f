package portfolio

import (
	"cmp"
	"math"
	"slices"
)

// priorSpread is how much two columns are taken to differ when only one row compares them.
const priorSpread = 0.4

// relation predicts one column from another.
type relation struct {
	from           int
	offset, spread float64
}

// impute fills each NaN from the most similar columns that have the row. A search
// times few configurations on each shape, but those of like parameters rise and fall
// together. Each guess is raised by half its error, so that a rarely timed one has to earn its place.
func impute(columns [][]float64) [][]float64 {
	filled := make([][]float64, len(columns))
	for i, column := range columns {
		if filled[i] = slices.Clone(column); !slices.ContainsFunc(column, math.IsNaN) {
			continue
		}
		var relations []relation
		for j, other := range columns {
			if offset, spread := relate(column, other); j != i && !math.IsNaN(offset) {
				relations = append(relations, relation{j, offset, spread})
			}
		}
		slices.SortStableFunc(relations, func(a, b relation) int { return cmp.Compare(a.spread, b.spread) })
		for row, loss := range column {
			if math.IsNaN(loss) {
				filled[i][row] = guess(columns, relations, row)
			}
		}
	}
	return filled
}

// guess takes the worst of the predictions that are about equally good. The rows that
// two columns share may not be those on which they differ.
func guess(columns [][]float64, relations []relation, row int) float64 {
	const maxPredictions = 4
	worst, maxSpread, used := 0.0, math.Inf(1), 0
	for _, r := range relations {
		if r.spread > maxSpread || used == maxPredictions {
			break
		}
		if loss := columns[r.from][row]; !math.IsNaN(loss) {
			worst, maxSpread, used = max(worst, max(loss+r.offset, 0)+r.spread/2), min(maxSpread, 1.5*r.spread+0.02), used+1
		}
	}
	if used == 0 {
		return cannotRun
	}
	return min(worst, cannotRun)
}

// relate compares two columns on the rows that both have, and gives NaN if there are none. One that runs where the
// other doesn't makes them unlike, so refusals are guessed from a column that shares them.
func relate(column, other []float64) (offset, spread float64) {
	var n, sum, squares float64
	for row, loss := range column {
		if d := min(max(loss-other[row], -3), 3); !math.IsNaN(d) && min(loss, other[row]) < cannotRun {
			n, sum, squares = n+1, sum+d, squares+d*d
		}
	}
	return sum / n, math.Sqrt(max(squares-sum*sum/n, 0)/max(n-1, 1)) + priorSpread/n
}
