package measure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/decide/resolve"
)

// continues reports whether the backends are a stored profile's, rather than the user's choice.
func (c Plan) continues() bool { return c.Profile != "" && len(c.Backends) > 0 }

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
func (c Plan) continuedNames(custom []string) (names []string, err error) {
	var needed []string
	for _, name := range c.Backends {
		sameWorker := func(other string) bool {
			return prefix(other) == prefix(name) && (prefix(name) != "" || slices.Contains(c.Backends, other))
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
			c.Profile, strings.Join(needed, ", "))
	}
	for family, members := range wholeFamilies {
		if len(without(members, names)) == 0 {
			names = append(filter(names, func(name string) bool { return resolve.Family(name) != family }), family)
		}
	}
	return names, nil
}

// warnOfLosses names the continued profile's backends that go without being asked to.
func (c Plan) warnOfLosses(chosen []string) {
	if lost := without(c.Backends, chosen); c.continues() && len(lost) > 0 {
		c.Warn(fmt.Sprintf("profile %s goes on without %s, which no worker offers now", c.Profile, strings.Join(lost, ", ")))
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
