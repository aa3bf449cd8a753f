package server

import (
	"encoding/binary"
	"hash/fnv"
	"math"
	"strconv"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

// cache holds a bounded number of served decisions, and counts their hits. Its
// policy is 2Q, so a flood of one-off shapes does not evict the frequent ones.
//
// Nothing ever has to be invalidated: an entry answers only while the hash of
// its inputs is that of the present state.
type cache struct {
	mu      sync.Mutex // guards the entries' fields too
	entries *lru.TwoQueueCache[cacheKey, *entry]
	totals  totals
}

// totals count what the cache has recorded since the server started.
type totals struct{ hits, newDecisions uint64 }

type cacheKey struct {
	scope store.Scope
	shape string // far smaller than a conv.Shape
}

// answer is a decision with all that the cache needs to record it. The JSON in
// it has cached unset, and no explanation.
type answer struct {
	store.Served
	key cacheKey
	// selection is the id of the one that made or last checked the decision. It
	// spares later requests the hashing of the inputs.
	selection uint64
}

type entry struct {
	answer
	saved savedState
}

// savedState says what the store has of an entry. Only the saver uses it.
type savedState struct{ id, hits, digest uint64 }

// newCache fills a cache from the store's decisions, of which later ones win.
func newCache(size int, served []store.Served) (*cache, error) {
	entries, err := lru.New2Q[cacheKey, *entry](size)
	if err != nil {
		return nil, err
	}
	for _, d := range served {
		e := &entry{answer{Served: d, key: cacheKey{d.Scope, d.Key().String()}}, savedState{d.ID, d.Hits, d.Digest}}
		if twin, ok := entries.Peek(e.key); ok { // two servers saved it
			e.Hits = max(e.Hits, twin.Hits)
		}
		entries.Add(e.key, e)
		if e.Hits > 1 {
			entries.Get(e.key) // a second use makes it frequent
		}
	}
	return &cache{entries: entries}, nil
}

// find returns the cached answer if it is still valid. Otherwise it returns one
// that lacks only the decision. It counts no hit.
func (c *cache) find(from *selection, shape profile.Shape, maxWorkspace *int64) (a answer, valid bool) {
	key := cacheKey{from.scope, shape.String()}
	if maxWorkspace != nil {
		key.scope.MaxWorkspace = strconv.FormatInt(*maxWorkspace, 10)
	}
	c.mu.Lock()
	if e, ok := c.entries.Peek(key); ok {
		a = e.answer
	}
	c.mu.Unlock()
	if a.selection == from.id {
		return a, true
	}
	inputs := from.inputs(shape)
	if valid = a.Decision != nil && a.Inputs == inputs; !valid {
		a = answer{key: key, Served: store.Served{Scope: key.scope, Encoded: operator.Encode(shape), Inputs: inputs}}
	}
	a.selection = from.id
	return a, valid
}

// record keeps a, counts a hit, and reports whether the same decision was served before.
func (c *cache) record(a answer) (cached bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, known := c.entries.Get(a.key)
	if !known {
		e = new(entry)
		c.entries.Add(a.key, e)
	}
	cached = known && e.Digest == a.Digest
	a.Hits = e.Hits + 1
	e.answer = a
	c.totals.hits++
	if !cached {
		c.totals.newDecisions++
	}
	return cached
}

// all yields each entry with a copy of its decision. It takes the lock anew for
// each, so that requests hardly wait.
func (c *cache) all(yield func(*entry, store.Served) bool) {
	for _, e := range c.entries.Values() {
		c.mu.Lock()
		d := e.Served
		c.mu.Unlock()
		if !yield(e, d) {
			return
		}
	}
}

func (c *cache) recorded() totals {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.totals
}

// digest tells whether a decision that was made again is the one served before.
// It leaves out the warnings, which depend on how the shape was asked for.
// Released stores hold digests, so it must not change.
func digest(d *resolve.Decision) uint64 {
	text := make([]byte, 0, 256)
	for _, field := range [...]string{string(d.Source), d.Profile, d.Model} {
		text = append(append(text, field...), 0)
	}
	for _, c := range d.Ranking {
		text = binary.BigEndian.AppendUint64(append(text, c.Name...), math.Float64bits(c.TimeUS))
	}
	h := fnv.New64a()
	_, _ = h.Write(text)
	return h.Sum64()
}
