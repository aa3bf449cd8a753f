package measure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

// Overrides are the settings that a user gave. Zero and nil are not given.
type Overrides struct {
	Threads      int
	Layout       *conv.Layout
	IncludeSetup *bool
	workload.Workload
}

// Settings returns those of a run that continues p, or that starts a profile if
// p is nil. Times under other settings don't mix, so an override that differs
// from p's is an error.
func (o Overrides) Settings(p *profile.Profile) (profile.Settings, error) {
	s := profile.Settings{Threads: 1, DType: profile.Float32}
	if p != nil {
		s = p.Settings
	}
	stored := workload.Of(s)
	s.Threads = cmp.Or(o.Threads, s.Threads)
	s = o.Or(stored).In(s)
	s.Layout, s.IncludeSetup = *cmp.Or(o.Layout, &s.Layout), *cmp.Or(o.IncludeSetup, &s.IncludeSetup)
	if p == nil {
		return s, nil
	}
	if err := stored.Check(); err != nil {
		return s, fmt.Errorf("%w: in profile %s, %w; choose another name to start a profile", snapshot.ErrMismatch, p.Name, err)
	}
	asked := workload.Of(s)
	for _, setting := range []struct {
		name          string
		stored, asked any
	}{
		{"pass", stored.Pass, asked.Pass},
		{"dtype", stored.DType, asked.DType},
		{"device", stored.Device, asked.Device},
		{"threads", p.Settings.Threads, s.Threads},
		{"layout", p.Settings.Layout, s.Layout},
		{"include-setup", p.Settings.IncludeSetup, s.IncludeSetup},
	} {
		if setting.stored != setting.asked {
			return s, fmt.Errorf("%w: profile %s is for %s=%v, not %v; pass --%[3]s=%[4]v or leave the flag out, or choose another name to start a profile",
				snapshot.ErrMismatch, p.Name, setting.name, setting.stored, setting.asked)
		}
	}
	return s, nil
}

// wholeFamilies are the backends that made up each family when it was first
// released. A profile that has them all takes the family's later ones too.
var wholeFamilies = map[string][]string{
	resolve.FamilyBuiltin: {"blocked", "depthwise", "native", "winograd", "winograd2", "winograd6"},
	resolve.FamilyTorch:   {"torch.mkldnn", "torch.native", "torch.nnpack", "torch.packed"},
}

// continuedNames returns the backends and families of the continued profile that
// convtune's own workers are to offer, given the custom ones that the user's do.
//
// A store never holds a worker's command, since opening one must not run what
// someone else put there. So a custom backend that is not on offer has either
// been dropped by its worker, or its worker was not given. It counts as dropped
// if a given worker offers another with its prefix or, if it has no prefix,
// another of the profile's.
func (c Config) continuedNames(custom []string) (names []string, err error) {
	stored := c.Continues.BackendNames()
	var needed []string
	for _, name := range stored {
		sameWorker := func(other string) bool {
			return prefix(other) == prefix(name) && (prefix(name) != "" || slices.Contains(stored, other))
		}
		switch {
		case slices.Contains(custom, name):
		case !isCustom(name):
			names = append(names, name)
		case !slices.ContainsFunc(custom, sameWorker):
			needed = append(needed, name)
		}
	}
	if len(needed) > 0 {
		return nil, fmt.Errorf("profile %s needs a worker that offers %s: give its command with --worker, or choose the backends with --backends",
			c.Continues.Name, strings.Join(needed, ", "))
	}
	for family, members := range wholeFamilies {
		if len(without(members, names)) == 0 {
			names = append(filter(names, func(name string) bool { return resolve.Family(name) != family }), family)
		}
	}
	return names, nil
}

// warnOfLosses names the continued profile's backends that go without being asked to.
func (c Config) warnOfLosses(chosen []string) {
	if c.Continues == nil || len(c.Backends) > 0 {
		return
	}
	if lost := without(c.Continues.BackendNames(), chosen); len(lost) > 0 {
		c.Warn(fmt.Sprintf("profile %s goes on without %s, which no worker offers now", c.Continues.Name, strings.Join(lost, ", ")))
	}
}

func without(names, others []string) []string {
	return filter(names, func(name string) bool { return !slices.Contains(others, name) })
}

// prefix returns "mylib" for "mylib.direct", and "" for a name without a dot.
func prefix(name string) string {
	if before, _, dotted := strings.Cut(name, "."); dotted {
		return before
	}
	return ""
}
