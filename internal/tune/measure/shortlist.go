package measure

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/convtune/convtune/internal/decide/portfolio"
	"github.com/convtune/convtune/profile"
)

const (
	// spareConfigurations are timed beside those that the model may keep, so that they can replace one.
	spareConfigurations = 4
	// The first shapes are all searched, and after them one in a few.
	firstSearches, searchOneIn = 40, 5
)

// shortlist holds the configurations that are timed on every shape: the portfolio
// that is best on the samples so far. Searches on some of the shapes bring it new
// candidates. Goroutines may share it.
type shortlist struct {
	mu      sync.Mutex
	samples []profile.Sample
	members []profile.Backend
	basis   int // how many samples the members were chosen on
	draws   uint64
}

// Learn has the pool continue the search of a profile with these samples, whose
// model keeps so many configurations, or 0 for the usual number.
func (p *Pool) Learn(maxBackends int, samples []profile.Sample) {
	p.plan.MaxBackends = maxBackends
	p.remember(samples...)
}

func (p *Pool) remember(samples ...profile.Sample) {
	if slices.ContainsFunc(p.backends, backend.hasParams) {
		p.shortlist.mu.Lock()
		defer p.shortlist.mu.Unlock()
		p.shortlist.samples = append(p.shortlist.samples, filter(samples, func(s profile.Sample) bool { return len(s.Measurements) > 0 })...)
	}
}

func (b backend) hasParams() bool { return len(b.Params) > 0 }

// next returns the members, and whether the next shape is due to be searched.
func (l *shortlist) next(p *Pool) (members []profile.Backend, searchDue bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.samples); n > l.basis+l.basis/8 {
		size := cmp.Or(p.plan.MaxBackends, portfolio.DefaultSize)
		l.members, l.basis = portfolio.Choose(profile.Profile{Backends: p.Backends()}, l.samples, size+spareConfigurations), n
	}
	return l.members, len(l.samples) < firstSearches || len(l.samples)%searchOneIn == 0
}

// random returns a generator of its own for each search, and other ones in each run.
func (l *shortlist) random() *rand.Rand {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draws++
	return rand.New(rand.NewPCG(uint64(len(l.samples)), l.draws))
}

// randomConfiguration returns the values of one that takes the shape, or nil if chance finds none.
func randomConfiguration(b profile.Backend, s profile.Shape, random *rand.Rand) []int64 {
	values := make([]int64, len(b.Params))
	for range 100 {
		for i, param := range b.Params {
			values[i] = param.Values[random.IntN(len(param.Values))]
		}
		if c, valid := b.Configure(values); valid && profile.Allows(c.Rule, s) {
			return values
		}
	}
	return nil
}

// representative returns a configuration for a shape that the backend supports, where the shortlist has none.
func (p *Pool) representative(b backend, s profile.Shape) (c profile.Backend) {
	if values := randomConfiguration(b.Backend, s, p.shortlist.random()); values != nil {
		c, _ = b.Configure(values)
		return c
	}
	c, _ = b.FirstFor(s)
	return c
}
