package store

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/profile"
)

// generation is a profile as it was last tuned with one set of backends and versions.
type generation struct {
	profile.Profile
	Dropped []string `json:"dropped"` // backends that it had before, and no longer has

	payload         string // as stored, so with any fields of a later version
	unknownSettings string
}

func parseGeneration(name, payload string) (generation, error) {
	document := decodeDocument(payload)
	g := generation{payload: payload, unknownSettings: snapshot.UnknownSettings(document)}
	err := json.Unmarshal(document, &g)
	g.Name = name // a merge renames a profile without touching its payload
	return g, err
}

// encodeOver returns g's payload, with any fields of old's that this version lacks.
func (g generation) encodeOver(old generation) (string, error) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(decodeDocument(old.payload), &fields) // a new profile has none
	document, err := json.Marshal(g)
	if err = cmp.Or(err, json.Unmarshal(document, &fields)); err != nil {
		return "", err
	}
	document, err = json.Marshal(fields)
	return encodeDocument(string(document)), err
}

// key is equal for generations of which only the later is kept.
func (g generation) key() string {
	key := fmt.Sprintf("%q", g.Dropped)
	for _, b := range g.Backends {
		key += fmt.Sprintf("%q%q", b.Name, b.Version)
	}
	return key
}

// compare puts the later generation first. It leaves no ties, so that the order of merges leaves no trace.
func (g generation) compare(other generation) int {
	return cmp.Or(other.Updated.Compare(g.Updated), strings.Compare(g.key(), other.key()), strings.Compare(g.payload, other.payload))
}

// generations is a profile's past, latest first.
type generations []generation

// has reports whether adding g would change nothing.
func (gs generations) has(g generation) bool {
	return slices.ContainsFunc(gs, func(old generation) bool { return old.key() == g.key() && old.compare(g) <= 0 })
}

func (gs generations) with(g generation) generations {
	if gs.has(g) {
		return gs
	}
	gs = append(slices.DeleteFunc(slices.Clone(gs), func(old generation) bool { return old.key() == g.key() }), g)
	slices.SortFunc(gs, generation.compare)
	return gs
}

// current returns the profile as it stands. Each backend is as the latest
// generation to mention it has it, present or dropped. So a merge unites the
// backends of two stores, yet merging a backup does not undo a drop.
func (gs generations) current() generation {
	c := gs[0]
	c.Backends, c.Dropped = nil, nil
	seen := map[string]bool{}
	for _, g := range gs {
		c.Machine = moreSpecific(c.Machine, g.Machine)
		for _, b := range g.Backends {
			if !seen[b.Name] {
				seen[b.Name], c.Backends = true, append(c.Backends, b)
			}
		}
		for _, name := range g.Dropped {
			if !seen[name] {
				seen[name], c.Dropped = true, append(c.Dropped, name)
			}
		}
	}
	c.Profile = snapshot.Normalize(c.Profile)
	slices.Sort(c.Dropped)
	return c
}

// beforeUpgrade returns the generations from before a backend last changed its
// version, or nil if none ever has.
func (gs generations) beforeUpgrade() generations {
	latest := map[string]string{}
	for i, g := range gs {
		for _, b := range g.Backends {
			if version, ok := latest[b.Name]; ok && version != b.Version {
				return gs[i:]
			}
			latest[b.Name] = b.Version
		}
	}
	return nil
}

// accepts returns nil if g may be added to the profile's generations, and otherwise why not.
func (gs generations) accepts(g generation) error {
	c := gs.current()
	if c.unknownSettings != g.unknownSettings {
		return snapshot.UnknownSettingsError(c.Name, cmp.Or(c.unknownSettings, g.unknownSettings))
	}
	return snapshot.Mismatch(c.Profile, g.Profile)
}

// moreSpecific chooses between two descriptions of the same machine.
func moreSpecific(a, b profile.Machine) profile.Machine {
	if a.Core == "" && b.Core != "" {
		return b
	}
	return a
}
