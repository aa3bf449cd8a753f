package snapshot

import "slices"

// Seniority is the order in which a long-running process has come to know profiles. It
// lets one that answers go on answering when another is tuned. Those that came together
// share a group, and the most recently tuned at that time is first in it.
type Seniority [][]string

// After returns the seniority once snap has been seen. A profile joins when it can answer something.
func (s Seniority) After(snap *Snapshot) (next Seniority) {
	var joined []string
	for _, p := range slices.SortedStableFunc(slices.Values(snap.Profiles), func(a, b *Profile) int { return b.Updated.Compare(a.Updated) }) {
		if group, _ := s.Of(p.Name); group == len(s) && !p.IsEmpty() {
			joined = append(joined, p.Name)
		}
	}
	for _, group := range append(slices.Clip(s), joined) {
		if group = slices.DeleteFunc(slices.Clone(group), func(name string) bool { return !snap.Has(name) }); len(group) > 0 {
			next = append(next, group)
		}
	}
	return next
}

// Of returns a profile's group and its place in that. An unknown profile comes after all groups.
func (s Seniority) Of(name string) (group, place int) {
	for group, names := range s {
		if place := slices.Index(names, name); place >= 0 {
			return group, place
		}
	}
	return len(s), 0
}
