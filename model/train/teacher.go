package train

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
)

// teacher estimates times far better than a small tree can rank them. It labels
// synthetic shapes for the tree, and a part of it becomes the cost model.
type teacher struct {
	work       []features.Feature
	binning    *binning
	estimators [][]estimator // by backend; their log times are averaged
}

// estimator is the full form of a [model.Cost].
type estimator struct {
	segments []model.Tariff
	trees    []obliviousTree
	spread   float64 // of the residuals that the shipped trees leave
}

// newTeacher fits the times of rows. Found are tests known to tell winners apart.
func newTeacher(p *prior, rows []*row, found []model.Test) *teacher {
	candidates := slices.Concat(p.work, p.ratios)
	for t := range features.Term(p.op.Terms().Len()) {
		candidates = append(candidates, p.term(t))
	}
	for _, test := range found {
		candidates = append(candidates, test.Feature)
	}
	t := &teacher{work: p.work, binning: newBinning(rows, candidates, maxBins), estimators: make([][]estimator, len(rows[0].cells))}
	tests := slices.Concat(p.segmentTests, first(found, 1))
	for _, test := range tests {
		t.binning.add(test)
	}
	// Averaging several fits pays most where rows are few, and costs least there.
	ensembleSize := min(max(8000/len(rows), 1), 1+len(rows)/150)
	inParallel(len(t.estimators), func(b int) {
		known, _ := partition(rows, func(r *row) bool { return r.cells[b].hasTime() })
		if len(known) == 0 {
			return
		}
		// Backends draw the same numbers, so that chance errors cancel between them.
		columns, rng := t.binning.bin(known), newRand(0)
		var weights *rand.Rand // the first fit weights all rows alike
		for range ensembleSize {
			e := estimator{segments: fitSegments(observe(known, b, p.work, weights), tests)}
			e.boost(known, b, p.work, &booster{binning: t.binning, columns: columns, rng: rng}, teacherStep(len(rows)))
			t.estimators[b], weights = append(t.estimators[b], e), rng
		}
	})
	return t
}

func (e *estimator) boost(rows []*row, backend int, work []features.Feature, b *booster, step stepSize) {
	var amounts []float64
	for _, r := range rows {
		c := r.cells[backend]
		amounts = workOf(work, &r.terms, amounts[:0])
		b.residuals = append(b.residuals, math.Log(c.us)-logTime(e.segments, &r.terms, amounts))
		b.bounded = append(b.bounded, c.state == bounded)
	}
	rounds := min(int(3.5*math.Sqrt(float64(len(rows)))), 240)
	for range min(rounds, shippedTrees) {
		e.trees = append(e.trees, b.fit(shippedStep))
	}
	sizes := make([]float64, len(b.residuals))
	for i, err := range b.residuals {
		sizes[i] = math.Abs(err)
	}
	slices.Sort(sizes)
	// Errors on the training rows understate the true error, the more so the fewer they are.
	e.spread = stat.Quantile(0.68, stat.Empirical, sizes, nil) + 2/math.Sqrt(float64(len(rows)))
	for len(e.trees) < rounds {
		e.trees = append(e.trees, b.fit(step))
	}
}

// label replaces the times in rows with estimates.
func (t *teacher) label(rows []*row) {
	const batch = 2048 // rows whose columns stay in the cache
	batches := slices.Collect(slices.Chunk(rows, batch))
	inParallel(len(batches), func(i int) { t.labelBatch(batches[i]) })
}

// estimates returns the cells that label would give each row.
func (t *teacher) estimates(rows []*row) map[*row][]cell {
	cells, copies := make(map[*row][]cell, len(rows)), make([]*row, len(rows))
	for i, r := range rows {
		cells[r] = slices.Clone(r.cells)
		copies[i] = &row{terms: r.terms, cells: cells[r]}
	}
	t.label(copies)
	return cells
}

func (t *teacher) labelBatch(rows []*row) {
	columns, index := t.binning.bin(rows), make([]uint8, len(rows))
	amounts := make([]float64, 0, len(rows)*len(t.work))
	for _, r := range rows {
		amounts = workOf(t.work, &r.terms, amounts)
	}
	for b, estimators := range t.estimators {
		sum := make([]float64, len(rows))
		for _, e := range estimators {
			for i, r := range rows {
				if r.cells[b].hasTime() {
					sum[i] += logTime(e.segments, &r.terms, amounts[i*len(t.work):][:len(t.work)])
				}
			}
			for j := range e.trees {
				tree := &e.trees[j]
				tree.locate(columns, index)
				for i, leaf := range index {
					sum[i] += tree.values[leaf%uint8(len(tree.values))]
				}
			}
		}
		for i, r := range rows {
			if r.cells[b].hasTime() {
				r.cells[b] = cell{timed, math.Exp(sum[i] / float64(len(estimators)))}
			}
		}
	}
}

// costs returns the part of the teacher that is small and quick enough to ship.
func (t *teacher) costs() []model.Cost {
	costs := make([]model.Cost, len(t.estimators))
	for b, estimators := range t.estimators {
		if len(estimators) == 0 {
			continue
		}
		e := estimators[0]
		costs[b] = model.Cost{Tariffs: e.segments, Error: digits(e.spread, 3)}
		for _, tree := range first(e.trees, shippedTrees) {
			costs[b].Corrections = append(costs[b].Corrections, t.correction(tree))
		}
	}
	return costs
}

func (t *teacher) correction(tree obliviousTree) (c model.Correction) {
	for _, test := range tree.tests {
		c.Tests = append(c.Tests, t.binning.test(test))
	}
	for _, value := range tree.values[:1<<len(tree.tests)] {
		c.Percent = append(c.Percent, int(math.Round(100*value)))
	}
	return c
}
