package train

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// This package's constants were chosen by BenchmarkCrossValidation.
const (
	maxSynthetic    = 240_000
	examplesPerLeaf = 400  // a tree with more leaves fits the sample, not the teacher
	measuredWeight  = 1.5  // of a measured row, where a synthetic one has 1
	leafPenalty     = 1e-5 // the mean loss that a leaf must save
)

// syntheticCount returns how many shapes the teacher labels. A teacher that has
// seen few measurements is trusted with few.
func syntheticCount(measured int) int {
	n := int64(measured)
	return int(min(n*n/10, 70*n, 64_000+12*n, maxSynthetic))
}

// EstimateDuration returns roughly how long [Fit] takes for a number of measured
// shapes on a number of cores. It errs on the high side for a current x86 core.
func EstimateDuration(shapes, cores int) time.Duration {
	const (
		perSynthetic = 200 * time.Microsecond
		perMeasured  = time.Millisecond
		usefulCores  = 2 // one for the model, and one for its held-out figures
	)
	work := time.Duration(syntheticCount(shapes))*perSynthetic + time.Duration(shapes)*perMeasured
	return work / time.Duration(min(max(cores, 1), usefulCores))
}

// trainingSet is what the tree learns from.
type trainingSet struct {
	*prior
	backends []profile.Backend // with their learned rules
	rows     []*row
	teacher  *teacher
	examples []*example // measured and synthetic; their weights add up to about 1
}

// newTrainingSet learns the rules, fits the teacher and has it label synthetic shapes. A tree
// grown on measurements alone would run out of rows long before it ran out of leaves.
func newTrainingSet(rows []*row, info model.Info) *trainingSet {
	backends := withLearnedRules(info.Operator, info.Backends, rows)
	rows = forTrees(rows, info.Operator, backends)
	p := newPrior(info.Operator, rows)
	n := syntheticCount(len(rows))
	share := measuredWeight * float64(len(rows)) / (measuredWeight*float64(len(rows)) + float64(n))
	measured := newExamples(rows, share)

	// A small pilot tree on the measurements finds cross features for the teacher.
	pilot := newLeaf(measured, upTo(len(backends)))
	size := min(2+len(rows)/100, 24)
	newSearcher(p, size).grow(pilot, measured, size)
	t := newTeacher(p, rows, pilot.tests())

	synthetic, parents := p.synthesize(rows, allRules(info.Operator, backends), n)
	t.label(synthetic)
	inheritOutliers(synthetic, parents, t.estimates(rows))
	preventUnseenWins(synthetic, rows)
	return &trainingSet{p, backends, rows, t, gather(pilot.byLeaf(slices.Concat(measured, newExamples(synthetic, 1-share))))}
}

// regretTree learns the tree that loses the least time. Greedy splits miss
// what pays off later, so it overgrows, prunes and refines, three times over.
func (set *trainingSet) regretTree(leaves int) *node {
	s := newSearcher(set.prior, leaves)
	leaves = min(leaves, 1+len(set.rows)/4, max(DefaultLeaves, len(set.examples)/examplesPerLeaf))
	root := newLeaf(set.examples, upTo(len(set.rows[0].cells)))
	for _, size := range [...]int{leaves/4 + 1, leaves, leaves} {
		s.grow(root, set.examples, size+size/2+2)
		root.prune(size, leafPenalty)
		set.examples = gather(root.byLeaf(set.examples))
		s.refine(root, set.examples)
	}
	root.prune(leaves, leafPenalty)
	return root
}

func newRand(stream int) *rand.Rand { return rand.New(rand.NewPCG(1, uint64(stream))) }

// inParallel calls do with each number below n. The calls must be independent,
// so that results do not depend on the number of cores.
func inParallel(n int, do func(int)) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range n {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait() // no call fails
}
