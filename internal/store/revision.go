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

// revision is a profile as it was last tuned with one set of backends and versions.
type revision struct {
	profile.Profile
	snapshot.Refusals
	Dropped []string `json:"dropped"` // backends that it had before, and no longer has

	payload         string // as stored, so with any fields of a later version
	unknownSettings string
}

func parseRevision(name, payload string) (revision, error) {
	document := decodeDocument(payload)
	rev := revision{payload: payload, unknownSettings: snapshot.UnknownSettings(document)}
	err := json.Unmarshal(document, &rev)
	rev.Name = name // a merge renames a profile without touching its payload
	return rev, err
}

// encodeOver returns rev's payload, with any fields of old's that rev leaves out, or that this version lacks.
func (rev revision) encodeOver(old revision) (string, error) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(decodeDocument(old.payload), &fields) // a new profile has none
	document, err := json.Marshal(rev)
	if err = cmp.Or(err, json.Unmarshal(document, &fields)); err != nil {
		return "", err
	}
	document, err = json.Marshal(fields)
	return encodeDocument(string(document)), err
}

// key is equal for revisions of which only the later is kept.
func (rev revision) key() string {
	key := fmt.Appendf(nil, "%q%q", rev.Dropped, rev.Implied(rev.Profile))
	if rev.Operator != nil { // which says what shapes are valid
		key = fmt.Appendf(key, "%v", *rev.Operator)
	}
	for _, b := range rev.Backends {
		key = fmt.Appendf(key, "%q%q%v", b.Name, b.Version, b.Params)
	}
	return string(key)
}

// compare puts the later revision first. It leaves no ties, so that the order of merges leaves no trace.
func (rev revision) compare(other revision) int {
	return cmp.Or(other.Updated.Compare(rev.Updated), strings.Compare(rev.key(), other.key()), strings.Compare(rev.payload, other.payload))
}

// revisions is a profile's past, latest first.
type revisions []revision

// has reports whether adding rev would change nothing.
func (revs revisions) has(rev revision) bool {
	return slices.ContainsFunc(revs, func(old revision) bool { return old.key() == rev.key() && old.compare(rev) <= 0 })
}

func (revs revisions) with(rev revision) revisions {
	if revs.has(rev) {
		return revs
	}
	revs = append(slices.DeleteFunc(slices.Clone(revs), func(old revision) bool { return old.key() == rev.key() }), rev)
	slices.SortFunc(revs, revision.compare)
	return revs
}

// current returns the profile as it stands. Each backend is as the latest
// revision to mention it has it, present or dropped. So a merge unites the
// backends of two stores, yet merging a backup does not undo a drop.
func (revs revisions) current() revision {
	c := revs[0]
	c.Backends, c.Dropped = nil, nil
	seen := map[string]bool{}
	for _, rev := range revs {
		c.Machine = moreSpecific(c.Machine, rev.Machine)
		for _, b := range rev.Backends {
			if !seen[b.Name] {
				seen[b.Name], c.Backends = true, append(c.Backends, b)
			}
		}
		for _, name := range rev.Dropped {
			if !seen[name] {
				seen[name], c.Dropped = true, append(c.Dropped, name)
			}
		}
	}
	c.Profile = snapshot.Normalize(c.Profile)
	slices.Sort(c.Dropped)
	return c
}

// impliedRefusals returns the backends whose absence from an unmarked sample is a refusal.
func (revs revisions) impliedRefusals() (names []string) {
	for _, rev := range revs {
		names = append(names, rev.Implied(rev.Profile)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// beforeUpgrade returns the revisions from before a backend last changed its
// version, or nil if none ever has.
func (revs revisions) beforeUpgrade() revisions {
	latest := map[string]string{}
	for i, rev := range revs {
		for _, b := range rev.Backends {
			if version, ok := latest[b.Name]; ok && version != b.Version {
				return revs[i:]
			}
			latest[b.Name] = b.Version
		}
	}
	return nil
}

// accepts returns nil if rev may be added to the profile's revisions, and otherwise why not.
func (revs revisions) accepts(rev revision) error {
	c := revs.current()
	if c.unknownSettings != rev.unknownSettings {
		return snapshot.UnknownSettingsError(c.Name, cmp.Or(c.unknownSettings, rev.unknownSettings))
	}
	return snapshot.Mismatch(c.Profile, rev.Profile)
}

// moreSpecific chooses between two descriptions of the same machine.
func moreSpecific(a, b profile.Machine) profile.Machine {
	if a.Core == "" && b.Core != "" {
		return b
	}
	return a
}
