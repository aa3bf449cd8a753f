package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/decide/portfolio"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// BackendLimit is the largest value of [Options.MaxBackends].
const BackendLimit = 256

// chooseBackends sets those that the model is to name. That is all of the profile's,
// unless they are too many, as a backend's configurations are taken to be.
func chooseBackends(info *model.Info, p profile.Profile, samples []profile.Sample) error {
	if info.MaxBackends > BackendLimit {
		return fmt.Errorf("the limit on backends is %d, but must be at most %d", info.MaxBackends, BackendLimit)
	}
	info.Backends = slices.Clone(p.Backends)
	hasParams := slices.ContainsFunc(p.Backends, func(b profile.Backend) bool { return len(b.Params) > 0 || backendOf(b.Name) != b.Name })
	if hasParams || len(p.Backends) > cmp.Or(info.MaxBackends, BackendLimit) {
		// The shapes that will test the model have no say.
		if seen, _ := partition(samples, func(s profile.Sample) bool { return !isHeldOut(s) }); len(seen) >= minRowsToTest {
			samples = seen
		}
		info.Backends = portfolio.Choose(p, samples, cmp.Or(info.MaxBackends, portfolio.DefaultSize))
		if info.MaxBackends == 0 {
			info.Backends = withEveryBackend(info.Backends, p, samples)
		}
	}
	slices.SortFunc(info.Backends, func(a, b profile.Backend) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

// withEveryBackend adds the best configuration of each backend that has none among
// the chosen, if they all fit. A caller may lack the others, or room for their workspace.
func withEveryBackend(chosen []profile.Backend, p profile.Profile, samples []profile.Sample) []profile.Backend {
	absent := omitted(p.Backends, chosen)
	if len(chosen)+len(absent) > BackendLimit {
		return chosen
	}
	for _, name := range absent {
		own := only(samples, func(other string) bool { return backendOf(other) == name })
		if best := portfolio.Choose(p, own, 1); len(best) > 0 {
			chosen = append(chosen, best...)
		} else if b, ok := p.Backend(name); ok && len(b.Params) == 0 {
			chosen = append(chosen, b)
		}
	}
	return chosen
}

// omitted names the backends of which no configuration is kept.
func omitted(all, kept []profile.Backend) (names []string) {
	for _, b := range all {
		if !slices.ContainsFunc(kept, func(other profile.Backend) bool { return backendOf(other.Name) == backendOf(b.Name) }) {
			names = append(names, backendOf(b.Name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func backendOf(name string) string {
	backend, _ := profile.SplitName(name)
	return backend
}

// knownTo is [model.Info.Knows] for many calls. Regret is over the fastest that
// training knew of, whether or not the model kept it.
func knownTo(info model.Info) func(name string) bool {
	known := map[string]bool{}
	return func(name string) bool {
		if _, asked := known[name]; !asked {
			known[name] = info.Knows(name)
		}
		return known[name]
	}
}

// only returns the samples with just the measurements of the backends that keep accepts.
func only(samples []profile.Sample, keep func(backend string) bool) []profile.Sample {
	samples = slices.Clone(samples)
	for i, s := range samples {
		if other := func(m profile.Measurement) bool { return !keep(m.Backend) }; slices.ContainsFunc(s.Measurements, other) {
			samples[i].Measurements = slices.DeleteFunc(slices.Clone(s.Measurements), other)
		}
	}
	return samples
}
