package importer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/profile"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/store"
)

// group is the timings that go to one profile.
type group struct {
	profile.Profile
	samples []profile.Sample
	// outgrown is the stored profile, if it lacks some of the group's backends.
	outgrown *resolve.Profile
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
	return g.Machine.CPU != tableDevice || slices.Equal(backendNames(g.Backends), backendNames(p.Backends))
}

func backendNames(backends ...[]profile.Backend) (names []string) {
	for _, b := range slices.Concat(backends...) {
		names = append(names, b.Name)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// prepare merges repeated shapes, finds the group's profile, and infers the
// backends' rules from its old and new samples together.
func (g *group) prepare(snapshot *resolve.Snapshot, warn func(string)) {
	rows := len(g.samples)
	g.samples = formats.MergeRepeats(g.samples)
	if dropped := rows - len(g.samples); dropped > 0 && warn != nil {
		warn(fmt.Sprintf("%d of %d rows repeat a shape or have no time; repeated times are merged by their median", dropped, rows))
	}
	names, known := backendNames(g.Backends), g.samples
	if i := slices.IndexFunc(snapshot.Profiles, func(p *resolve.Profile) bool { return g.belongsTo(p.Profile) }); i >= 0 {
		stored := snapshot.Profiles[i]
		g.Name, names = stored.Name, backendNames(g.Backends, stored.Backends)
		known = formats.MergeRepeats(append(stored.Samples(), known...))
		if len(names) > len(stored.Backends) {
			g.outgrown = stored
		}
	}
	if name := g.deviceName(); g.Name == "" && g.Machine.CPU != tableDevice && store.CheckName(name) == nil {
		if _, err := snapshot.Find(name); err != nil {
			g.Name = name
		}
	}
	g.Backends = formats.InferBackends(names, known)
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
	if g.outgrown != nil {
		if err := g.widen(tx); err != nil {
			return "", err
		}
	}
	p, err := tx.Ensure(g.Profile)
	if err != nil {
		return "", err
	}
	return p.Name, tx.Add(p.Name, g.samples...)
}

// widen makes the profile anew with all that it held, since a stored profile's
// set of backends is fixed.
func (g *group) widen(tx *store.Tx) error {
	if err := tx.Remove(g.Name); err != nil {
		return err
	}
	_, err := tx.Ensure(g.Profile)
	err = cmp.Or(err, tx.Add(g.Name, g.outgrown.Samples()...))
	for _, pin := range g.outgrown.PinList() {
		err = cmp.Or(err, tx.Pin(g.Name, pin.Shape, pin.Backend))
	}
	return err
}
