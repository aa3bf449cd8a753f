package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Shard says how far one share of a set of shapes has been measured.
type Shard struct {
	Set          string // names the set
	Index, Count int    // it is share Index of Count, counting from 0
	Done, Total  int    // shapes
}

// CompareShards orders shards by their set and their place in it.
func CompareShards(a, b Shard) int {
	return cmp.Or(strings.Compare(a.Set, b.Set), cmp.Compare(a.Count, b.Count), cmp.Compare(a.Index, b.Index))
}

// ShardGaps says in a sentence each which shards of the profile's sets are
// unfinished, and which it has never seen.
func (p *Profile) ShardGaps() (gaps []string) {
	bySet, whole := map[string][]string{}, map[string]bool{}
	for rest := p.Shards; len(rest) > 0; {
		first := rest[0]
		n := slices.IndexFunc(rest, func(s Shard) bool { return s.Set != first.Set || s.Count != first.Count })
		if n < 0 {
			n = len(rest)
		}
		found := p.gapsIn(rest[:n:n])
		bySet[first.Set] = append(bySet[first.Set], found...)
		// A set is whole once any one way of dividing it is.
		whole[first.Set] = whole[first.Set] || found == nil
		rest = rest[n:]
	}
	maps.DeleteFunc(bySet, func(set string, _ []string) bool { return whole[set] })
	for _, set := range slices.Sorted(maps.Keys(bySet)) {
		gaps = append(gaps, bySet[set]...)
	}
	if len(bySet) > 1 {
		gaps = append(gaps, fmt.Sprintf("the shards of profile %s are of %d different sets; give every shard the same shapes, seed and backends", p.Name, len(bySet)))
	}
	return gaps
}

// gapsIn takes the known shards of one division of one set.
func (p *Profile) gapsIn(shards []Shard) (gaps []string) {
	var missing []string
	next, count := 0, shards[0].Count
	for _, s := range append(shards, Shard{Index: count}) {
		if s.Index == next+1 {
			missing = append(missing, fmt.Sprint(next))
		} else if s.Index > next {
			missing = append(missing, fmt.Sprintf("%d-%d", next, s.Index-1))
		}
		if next = s.Index + 1; s.Done < s.Total {
			gaps = append(gaps, fmt.Sprintf("shard %d/%d of profile %s is unfinished, with %d of its %d shapes; run it again, and import it again",
				s.Index, s.Count, p.Name, s.Done, s.Total))
		}
	}
	if missing != nil {
		gaps = append(gaps, fmt.Sprintf("profile %s has %d of %d shards; missing: %s", p.Name, len(shards), count, strings.Join(missing, ", ")))
	}
	return gaps
}
