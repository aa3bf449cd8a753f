package tuner

import (
	"time"

	"github.com/convtune/convtune/model/train"
)

// These allowances keep a run within 15 s of its budget.
const (
	// startGrace is for workers that are slow to start.
	startGrace = 12 * time.Second
	// measuringGrace is for the user's own layers, and any shape that is under way.
	measuringGrace = 5 * time.Second
	// trainingGrace is for the training that follows.
	trainingGrace = 9 * time.Second
)

// trainingReserve is the part of a budget that training needs. A quarter is
// always left for measuring, or a large profile could never grow.
func trainingReserve(budget time.Duration, shapes, cores int) time.Duration {
	return max(min(train.EstimateDuration(shapes, cores)-trainingGrace, budget*3/4), 0)
}
