package measure

import "time"

// trainingAllowed is how long training may go on past a run's deadline. With
// overtime and the summary, that keeps a run within 15 s of it.
const trainingAllowed = 9 * time.Second

// trainingTime estimates how long train.Fit takes, about a quarter too high for
// a current x86 core. Most of it goes to generated shapes, whose number grows
// with the square of the measured ones up to a limit.
func trainingTime(shapes, cores int) time.Duration {
	const (
		perGenerated = 280 * time.Microsecond
		perShape     = time.Millisecond
		usefulCores  = 2 // one for the model and one for its trial
	)
	n := int64(shapes)
	generated := min(n*n/10, 70*n, 80_000)
	return (time.Duration(generated)*perGenerated + time.Duration(n)*perShape) / time.Duration(min(cores, usefulCores))
}

// trainingReserve is the part of a budget that training needs. A quarter is
// always left for measuring, or a large profile could never grow.
func trainingReserve(budget time.Duration, shapes, cores int) time.Duration {
	return max(min(trainingTime(shapes, cores)-trainingAllowed, budget*3/4), 0)
}
