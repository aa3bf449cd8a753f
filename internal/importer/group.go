package importer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

// group is the timings that go to one profile.
type group struct {
	profile.Profile
	samples []profile.Sample
}

// belongsTo reports whether p is the group's profile. A name or a device makes
// that plain. Without either, only equal backends suggest one source.
func (g *group) belongsTo(p profile.Profile) bool {
	switch {
	case g.Machine.Fingerprint() != p.Machine.Fingerprint() || g.Settings != p.Settings:
		return false
	case g.Name != "":
		return g.Name == p.Name
	}
	return g.Machine.CPU != machine.UnknownCPU || slices.Equal(backendNames(g.Backends), backendNames(p.Backends))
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
	if dropped := rows - len(g.samples); dropped > 0 && warn != nil {
		warn(fmt.Sprintf("%d of %d rows repeat a shape or have no time; repeated times are merged by their median", dropped, rows))
	}
}

// target returns the group's profile, with rules inferred from its old and new
// samples together, and what the store has of it so far, if anything.
func (g *group) target(snap *snapshot.Snapshot) (p profile.Profile, stored *snapshot.Profile) {
	p = g.Profile
	names, known := backendNames(g.Backends), g.samples
	if i := slices.IndexFunc(snap.Profiles, func(p *snapshot.Profile) bool { return g.belongsTo(p.Profile) }); i >= 0 {
		stored = snap.Profiles[i]
		p.Name, names = stored.Name, backendNames(g.Backends, stored.Backends)
		known = formats.MergeRepeats(append(stored.Samples(), known...))
	}
	if name := g.deviceName(); p.Name == "" && g.Machine.CPU != machine.UnknownCPU && store.CheckName(name) == nil {
		if _, err := snap.Find(name); err != nil {
			p.Name = name
		}
	}
	p.Backends = formats.InferBackends(names, known)
	return p, stored
}

// deviceName is the device, with the settings that are not the default.
func (g *group) deviceName() string {
	name := g.Machine.CPU
	if g.Settings.Layout != conv.NCHW {
		name += "-" + g.Settings.Layout.String()
	}
	if g.Settings.DType != profile.Float32 {
		name += "-" + g.Settings.DType
	}
	return name
}

func (g *group) write(tx *store.Tx) (name string, err error) {
	snap, err := tx.Snapshot()
	if err != nil {
		return "", err
	}
	p, stored := g.target(snap)
	if stored != nil && len(p.Backends) > len(stored.Backends) {
		if err := widen(tx, stored, p); err != nil {
			return "", err
		}
	}
	if p, err = tx.Ensure(p); err != nil {
		return "", err
	}
	return p.Name, tx.Add(p.Name, g.samples...)
}

// widen makes a profile anew with all that it held, since a stored profile's
// set of backends is fixed.
func widen(tx *store.Tx, old *snapshot.Profile, wider profile.Profile) error {
	if err := tx.Remove(old.Name); err != nil {
		return err
	}
	_, err := tx.Ensure(wider)
	err = cmp.Or(err, tx.Add(old.Name, old.Samples()...))
	for _, pin := range old.PinList() {
		err = cmp.Or(err, tx.Pin(old.Name, pin.Shape, pin.Backend))
	}
	return err
}
