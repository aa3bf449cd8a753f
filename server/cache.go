package server

import (
	"encoding/binary"
	"hash/fnv"
	"math"
	"sync"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/store"
)

// cache remembers a bounded number of served decisions, and counts their hits.
//
// Nothing ever has to be invalidated. A kept reply is good only for the selection
// that made it; any other decides afresh, and compares the digests.
//
// When it is full, a hand goes round and evicts the first entry that has not been
// asked for again since the hand last passed, so one-off shapes go first.
type cache struct {
	mu       sync.Mutex
	capacity int
	index    map[cacheKey]*cacheEntry
	ring     []*cacheEntry
	hand     int
	// The changes so far, to decisions and to hit counts.
	decided, counted uint64
}

type cacheKey struct {
	scope string // see selection.scope
	shape conv.Shape
}

type cacheEntry struct {
	cacheKey
	digest string
	hits   uint64
	wanted bool
	kept   keptReply
}

// keptReply is a decision as JSON, with cached set.
type keptReply struct {
	selection uint64
	source    resolve.Source
	json      []byte
}

func newCache(capacity int, served []store.Served) *cache {
	c := &cache{capacity: capacity, index: map[cacheKey]*cacheEntry{}}
	for _, s := range served {
		e := c.entry(cacheKey{s.Profile, s.Shape})
		e.digest, e.hits, e.wanted = s.Decision, s.Hits, s.Hits > 1
	}
	return c
}

// reply returns the reply kept for a selection, and if there is one counts the hit.
func (c *cache) reply(key cacheKey, selection uint64) (keptReply, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.index[key]
	if e == nil || e.kept.selection != selection {
		return keptReply{}, false
	}
	c.hit(e)
	return e.kept, true
}

// record counts a hit, and reports whether the same decision was served before.
func (c *cache) record(key cacheKey, d *resolve.Decision) (cached bool) {
	sum := digest(d)
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entry(key)
	c.hit(e)
	if cached = e.digest == sum; !cached {
		e.digest, e.kept = sum, keptReply{}
		c.decided++
	}
	return cached
}

func (c *cache) keep(key cacheKey, reply keptReply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.index[key]; e != nil {
		e.kept = reply
	}
}

func (c *cache) hit(e *cacheEntry) {
	e.wanted = e.hits > 0
	e.hits++
	c.counted++
}

// entry finds or adds the entry for key.
func (c *cache) entry(key cacheKey) *cacheEntry {
	if e := c.index[key]; e != nil {
		return e
	}
	e := c.vacancy()
	*e, c.index[key] = cacheEntry{cacheKey: key}, e
	return e
}

// vacancy returns a new entry while there is room, and after that an evicted one.
func (c *cache) vacancy() *cacheEntry {
	if len(c.ring) < c.capacity {
		c.ring = append(c.ring, new(cacheEntry))
		return c.ring[len(c.ring)-1]
	}
	for {
		e := c.ring[c.hand]
		c.hand = (c.hand + 1) % c.capacity
		if !e.wanted {
			delete(c.index, e.cacheKey)
			return e
		}
		e.wanted = false
	}
}

// served lists the entries, the next to be evicted first.
func (c *cache) served() []store.Served {
	size, _, _ := c.stats()
	served := make([]store.Served, size) // not under the lock, which requests wait for
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range served {
		e := c.ring[(c.hand+i)%size]
		served[i] = store.Served{Profile: e.scope, Shape: e.shape, Decision: e.digest, Hits: e.hits}
	}
	return served
}

func (c *cache) stats() (size int, decided, counted uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.ring), c.decided, c.counted
}

// digest sums up a decision, less the warnings, which depend on how it was asked for.
func digest(d *resolve.Decision) string {
	text := make([]byte, 0, 256)
	for _, field := range [...]string{string(d.Source), d.Profile, d.Model} {
		text = append(append(text, field...), 0)
	}
	for _, c := range d.Ranking {
		text = binary.BigEndian.AppendUint64(append(text, c.Backend...), math.Float64bits(c.TimeUS))
	}
	h := fnv.New64a()
	_, _ = h.Write(text)
	return string(h.Sum(text[:0]))
}
