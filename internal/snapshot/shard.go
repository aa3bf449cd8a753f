package snapshot

import (
	"cmp"
	"fmt"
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
	for rest := p.Shards; len(rest) > 0; {
		first := rest[0]
		n := slices.IndexFunc(rest, func(s Shard) bool { return s.Set != first.Set || s.Count != first.Count })
		if n < 0 {
			n = len(rest)
		}
		var missing []string
		next := 0
		for _, s := range append(rest[:n:n], Shard{Index: first.Count}) {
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
			gaps = append(gaps, fmt.Sprintf("profile %s has %d of %d shards; missing: %s", p.Name, n, first.Count, strings.Join(missing, ", ")))
		}
		rest = rest[n:]
	}
	return gaps
}
