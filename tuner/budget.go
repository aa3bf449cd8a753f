package tuner

import (
	"fmt"
	"strings"
	"time"
)

// These allowances keep a run within 15 s of its budget.
const (
	// startGrace is for workers that are slow to start.
	startGrace = 12 * time.Second
	// measuringGrace is for the user's own layers, and any shape that is under way.
	measuringGrace = 5 * time.Second
	// overheadGrace is how long starting and training may take without shortening the measuring.
	overheadGrace = 9 * time.Second
)

// measuringTime is the part of a budget that starting and training leave. Training
// never takes it all, or a large profile could never grow.
func measuringTime(budget, startup, training time.Duration) time.Duration {
	return min(budget, max(budget+overheadGrace-startup-training, (budget-startup)/4, time.Second))
}

// shortfall says why a run measured for much less than its budget, or returns "".
func (o outcome) shortfall(budget, startup time.Duration) string {
	var causes []string
	switch {
	case o.elapsed >= budget*4/5:
		return ""
	case o.exhausted != nil:
		causes = []string{o.exhausted.Error()}
	case !o.timeIsUp:
		return ""
	default:
		if startup >= time.Second {
			causes = append(causes, fmt.Sprintf("starting took %v", startup.Round(time.Second)))
		}
		causes = append(causes, fmt.Sprintf("training is expected to take %v", max(o.training, time.Second).Round(time.Second)))
	}
	return fmt.Sprintf("measured for only %v of the %v budget: %s",
		o.elapsed.Round(time.Second/10), budget.Round(time.Second/10), strings.Join(causes, ", and "))
}
