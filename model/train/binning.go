package train

import (
	"slices"
	"sort"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
)

const maxBins = 32

// binning cuts each of some features into bins that hold similar numbers of rows.
type binning struct {
	features []features.Feature
	edges    [][]float64 // bin i holds the values in (edges[i-1], edges[i]]
}

// newBinning leaves out the features that are constant on rows.
func newBinning(rows []*row, candidates []features.Feature, bins int) *binning {
	g := &binning{}
	rows = first(rows, 4000)
	values := make([]float64, len(rows))
	for _, f := range candidates {
		for i, r := range rows {
			values[i] = f.Value(&r.terms)
		}
		slices.Sort(values)
		if edges := quantileEdges(values, bins); len(edges) > 0 {
			g.features, g.edges = append(g.features, f), append(g.edges, edges)
		}
	}
	return g
}

func quantileEdges(sorted []float64, bins int) (edges []float64) {
	for start := 0; bins > 1; bins-- {
		last := sorted[start+(len(sorted)-start-1)/bins]
		end := sort.Search(len(sorted), func(i int) bool { return sorted[i] > last })
		if end == len(sorted) { // the largest value gets the last bin to itself
			if i := sort.SearchFloat64s(sorted, last); i > start {
				edges = append(edges, between(sorted[i-1], last))
			}
			break
		}
		edges, start = append(edges, between(last, sorted[end])), end
	}
	return edges
}

// add makes a test available at exactly its threshold.
func (g *binning) add(test model.Test) {
	g.features, g.edges = append(g.features, test.Feature), append(g.edges, []float64{test.Threshold})
}

// bin returns a column of bin numbers for each feature.
func (g *binning) bin(rows []*row) [][]uint8 {
	columns := make([][]uint8, len(g.features))
	for j := range columns {
		columns[j] = make([]uint8, len(rows))
	}
	for i, r := range rows {
		for j, f := range g.features {
			columns[j][i] = binOf(g.edges[j], f.Value(&r.terms))
		}
	}
	return columns
}

// binOf counts the edges below value, by a binary search without branches.
func binOf(edges []float64, value float64) uint8 {
	low := 0
	for n := len(edges); n > 1; n -= n / 2 {
		low += n / 2 & -int(bit(value > edges[low+n/2-1]))
	}
	return uint8(low) + bit(value > edges[low])
}

// binTest is a test on binned values: it holds for the bins up to and including bin.
type binTest struct {
	feature int
	bin     uint8
}

func (g *binning) test(c binTest) model.Test {
	return model.Test{Feature: g.features[c.feature], Threshold: g.edges[c.feature][c.bin]}
}

// bit compiles to no branch, which matters where the outcome is unpredictable.
func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}
