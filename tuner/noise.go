package tuner

import (
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// maxRecheckUS keeps slow shapes from being measured twice.
const maxRecheckUS = 100_000

// noise measures some shapes twice, to learn how often a winner was only lucky.
// No model can be shown to do better than that.
type noise struct {
	waiting []measure.Job
	winners map[profile.Shape]string
	asked   int
	regrets []float64
}

// offer makes a sample eligible if it is of the kinds that models are tested on.
func (n *noise) offer(job measure.Job, s profile.Sample) {
	best, ok := s.Best()
	if !ok || len(s.Measurements) < 2 || best.TimeUS > maxRecheckUS || !job.HeldOut && !job.Layer {
		return
	}
	if n.winners == nil {
		n.winners = map[profile.Shape]string{}
	}
	again := measure.Job{Shape: s.Key()}
	for _, m := range s.Measurements {
		if m.Runs > 1 || !strings.Contains(m.Backend, ":") { // a search times most configurations once, and finds them slow
			again.Backends = append(again.Backends, m.Backend) // so that none is stopped early
		}
	}
	n.waiting, n.winners[s.Key()] = append(n.waiting, again), best.Backend
}

// next returns a shape to measure again, if one is due after so many samples:
// often at first, so that a short run has a figure too, and then rarely.
func (n *noise) next(samples int) (measure.Job, bool) {
	if len(n.waiting) == 0 || n.asked >= min((samples+4)/8, 20+samples/50) {
		return measure.Job{}, false
	}
	job := n.waiting[0]
	n.waiting, n.asked = n.waiting[1:], n.asked+1
	return job, true
}

func (n *noise) compare(second profile.Sample) {
	if regret, ok := regretOf(n.winners[second.Key()], second); ok {
		n.regrets = append(n.regrets, regret)
	}
}

// floor is 0 if nothing was measured twice.
func (n *noise) floor() float64 {
	if len(n.regrets) == 0 {
		return 0
	}
	return stat.GeometricMean(n.regrets, nil)
}

// regretOf returns a backend's median over the best one's, if it has one.
func regretOf(backend string, s profile.Sample) (float64, bool) {
	m, _ := s.Of(backend)
	best, _ := s.Best()
	return m.TimeUS / best.TimeUS, m.Status == profile.OK
}
