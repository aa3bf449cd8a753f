package resolve

import (
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/profile"
)

// Summary describes a profile in a listing.
type Summary struct {
	profile.Profile
	Fingerprint string `json:"fingerprint"`
	Shapes      int    `json:"shapes"`
	Stale       int    `json:"stale"` // shapes with a time that an upgrade has outdated
	Pins        int    `json:"pins"`
	Model       string `json:"model"`   // the version; empty if there is no model
	Default     bool   `json:"default"` // it answers when no profile is named
}

// Summaries lists the profiles as they appear on the given machine.
func Summaries(s *snapshot.Snapshot, m profile.Machine) []Summary {
	chosen, _ := choose(s, Query{Machine: m}) // only a name or a dtype can fail to match
	summaries := make([]Summary, len(s.Profiles))
	for i, p := range s.Profiles {
		summaries[i] = Summary{
			Profile: p.Profile, Fingerprint: p.Machine.Fingerprint(), Default: p == chosen,
			Shapes: p.Measured.Len(), Stale: len(p.StaleSamples()), Pins: len(p.Pins),
		}
		if p.Model != nil {
			summaries[i].Model = p.Model.Version()
		}
	}
	return summaries
}
