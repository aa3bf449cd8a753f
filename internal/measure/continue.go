package measure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/profile"
)

// Overrides are the settings that a user gave. Zero and nil are not given.
type Overrides struct {
	Threads      int
	Layout       *conv.Layout
	IncludeSetup *bool
}

// Settings returns those of a run that continues p, or that starts a profile if
// p is nil. Times under other settings don't mix, so an override that differs
// from p's is an error.
func (o Overrides) Settings(p *profile.Profile) (profile.Settings, error) {
	s := profile.Settings{Threads: 1, DType: profile.Float32}
	if p != nil {
		s = p.Settings
	}
	s.Threads, s.DType = cmp.Or(o.Threads, s.Threads), profile.Float32
	s.Layout, s.IncludeSetup = *cmp.Or(o.Layout, &s.Layout), *cmp.Or(o.IncludeSetup, &s.IncludeSetup)
	if p == nil {
		return s, nil
	}
	for _, setting := range []struct {
		name          string
		stored, asked any
	}{
		{"dtype", p.Settings.DType, s.DType},
		{"threads", p.Settings.Threads, s.Threads},
		{"layout", p.Settings.Layout, s.Layout},
		{"include-setup", p.Settings.IncludeSetup, s.IncludeSetup},
	} {
		if setting.stored != setting.asked {
			return s, fmt.Errorf("%w: profile %s is for %s=%v, not %v; choose another name to start a profile",
				snapshot.ErrMismatch, p.Name, setting.name, setting.stored, setting.asked)
		}
	}
	return s, nil
}

// continuedNames returns the backends of the continued profile that are to come
// from convtune's own workers, given the custom ones that the user's offer.
//
// A store never holds a worker's command, since opening one must not run what
// someone else put there. So a custom backend that is not on offer has either
// been dropped by its worker, or its worker was not given. It counts as dropped
// only if a given worker offers another of the profile's with the same prefix.
func (c Config) continuedNames(custom []string) (names []string, err error) {
	stored := c.Continues.BackendNames()
	var dropped, needed []string
	for _, name := range stored {
		sibling := func(other string) bool {
			return prefix(other) == prefix(name) && (prefix(name) != "" || slices.Contains(stored, other))
		}
		switch {
		case slices.Contains(custom, name):
		case !isCustom(name):
			names = append(names, name)
		case slices.ContainsFunc(custom, sibling):
			dropped = append(dropped, name)
		default:
			needed = append(needed, name)
		}
	}
	if len(needed) > 0 {
		return nil, fmt.Errorf("profile %s needs a worker that offers %s: give its command with --worker, or choose the backends with --backends",
			c.Continues.Name, strings.Join(needed, ", "))
	}
	if len(dropped) > 0 {
		c.Warn(fmt.Sprintf("profile %s loses %s, which no worker offers now; the times are kept", c.Continues.Name, strings.Join(dropped, ", ")))
	}
	return names, nil
}

// prefix returns "mylib" for "mylib.direct", and "" for a name without a dot.
func prefix(name string) string {
	if before, _, dotted := strings.Cut(name, "."); dotted {
		return before
	}
	return ""
}
