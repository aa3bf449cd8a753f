package importer

import (
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

// group is the timings that go to one profile.
type group struct {
	profile.Profile
	samples []profile.Sample
}

// joins reports whether two groups of a batch are for one profile. A name or a
// device makes that plain. Without either, only equal backends suggest one source.
func (g *group) joins(other *group) bool {
	return machine.Same(g.Machine, other.Machine) &&
		(g.Name != "" || !resolve.IsTable(g.Profile) || slices.Equal(backendNames(g.Backends), backendNames(other.Backends)))
}

func backendNames(backends ...[]profile.Backend) (names []string) {
	for _, b := range slices.Concat(backends...) {
		names = append(names, b.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (g *group) mergeRepeats(warn func(string)) {
	rows := len(g.samples)
	g.samples = formats.MergeRepeats(g.samples)
	if dropped := rows - len(g.samples); dropped > 0 {
		warn(fmt.Sprintf("%d of %d rows repeat a shape or have no time; repeated times are merged by their median", dropped, rows))
	}
}

// write adds the group to its profile, which keeps the backends that it has.
// Their rules are inferred anew from the old and the new samples together.
func (g *group) write(tx *store.Tx) (name string, err error) {
	snap := tx.Snapshot()
	p := g.Profile
	p.Backends = formats.InferBackends(backendNames(g.Backends), g.samples)
	p.Name = resolve.NameFor(snap, p)
	if stored, err := snap.Find(p.Name); err == nil {
		samples := formats.MergeRepeats(append(stored.Samples(), g.samples...))
		p.Backends = formats.InferBackends(backendNames(g.Backends, stored.Backends), samples)
	}
	if _, err := tx.Ensure(p); err != nil {
		return "", err
	}
	return p.Name, tx.Add(p.Name, g.samples...)
}
