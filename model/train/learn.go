package train

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/convtune/convtune/profile"
)

const (
	generatedPerRow = 70
	maxGenerated    = 80_000
	measuredWeight  = 1.5  // of a measured row, where a generated one has 1
	rent            = 1e-5 // the mean loss that a leaf must save
)

// syntheticCount returns how many shapes the teacher labels. A teacher that has
// seen few measurements is trusted with few.
func syntheticCount(measured int) int {
	n := int64(measured)
	return int(min(n*n/10, generatedPerRow*n, maxGenerated))
}

// EstimateDuration returns roughly how long [Fit] takes for a number of measured
// shapes on a number of cores. It errs on the high side for a current x86 core.
func EstimateDuration(shapes, cores int) time.Duration {
	const (
		perSynthetic = 280 * time.Microsecond
		perMeasured  = time.Millisecond
		usefulCores  = 2 // one for the model, and one for its held-out figures
	)
	work := time.Duration(syntheticCount(shapes))*perSynthetic + time.Duration(shapes)*perMeasured
	return work / time.Duration(min(max(cores, 1), usefulCores))
}

// lesson is what can be learned from some rows, short of the tree itself.
type lesson struct {
	rows     []*row
	teacher  *teacher
	examples []*example // measured and generated; their weights add up to about 1
}

// newLesson fits the teacher and has it label generated shapes. A tree grown on
// measurements alone would run out of rows long before it ran out of leaves.
func newLesson(rows []*row, backends []profile.Backend) *lesson {
	n := syntheticCount(len(rows))
	share := measuredWeight * float64(len(rows)) / (measuredWeight*float64(len(rows)) + float64(n))
	measured := newExamples(rows, share)

	// A small tree on the measurements finds cross features for the teacher.
	scout := newLeaf(measured, upTo(len(backends)))
	size := min(2+len(rows)/100, 24)
	newSearcher(size).grow(scout, measured, size)
	t := newTeacher(rows, scout.tests())

	generated := generate(rows, backends, n)
	t.label(generated)
	holdBack(generated, rows)
	return &lesson{rows, t, gather(scout.byLeaf(slices.Concat(measured, newExamples(generated, 1-share))))}
}

// regretTree learns the tree that loses the least time. Greedy splits are
// short-sighted, so it grows too far, cuts back and refines, three times over.
func (l *lesson) regretTree(leaves int) *node {
	s := newSearcher(leaves)
	leaves = min(leaves, 1+len(l.rows)/4)
	root := newLeaf(l.examples, upTo(len(l.rows[0].cells)))
	for _, size := range [...]int{leaves/4 + 1, leaves, leaves} {
		s.grow(root, l.examples, size+size/2+2)
		root.prune(size, rent)
		l.examples = gather(root.byLeaf(l.examples))
		s.refine(root, l.examples)
	}
	root.prune(leaves, rent)
	return root
}

func newRand(stream int) *rand.Rand { return rand.New(rand.NewPCG(1, uint64(stream))) }

// inParallel calls do with each number below n. The calls must be independent,
// so that results do not depend on the number of cores.
func inParallel(n int, do func(int)) {
	var group sync.WaitGroup
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	for i := range n {
		slots <- struct{}{}
		group.Go(func() {
			do(i)
			<-slots
		})
	}
	group.Wait()
}
