package server

import (
	"maps"
	"slices"
	"time"

	"github.com/convtune/convtune/internal/store"
)

const (
	saveEvery     = time.Second
	saveHitsEvery = 30 * time.Second
	// maxSaveRate, in decisions a second, holds the average write to about 1 MB/s.
	maxSaveRate = 2000
)

// saver writes what has changed in a cache to the store. One goroutine uses it at a time.
type saver struct {
	cache *cache
	store *store.Store
	limit int

	ids         map[uint64]bool // those in the store that this server loaded or wrote
	saved       totals
	hitsSavedAt time.Time
}

func newSaver(c *cache, st *store.Store, limit int, loaded []store.Served) *saver {
	s := &saver{cache: c, store: st, limit: limit, ids: map[uint64]bool{}, hitsSavedAt: time.Now()}
	for _, d := range loaded {
		s.ids[d.ID] = true
	}
	return s
}

// step saves what is due, and returns how long to wait for the next step.
func (s *saver) step() (time.Duration, error) {
	n, err := s.save(time.Since(s.hitsSavedAt) >= saveHitsEvery)
	return max(saveEvery, time.Duration(n)*time.Second/maxSaveRate), err
}

// save writes the new decisions, and if withHits those whose counts have risen.
// It returns how many it tried to write.
func (s *saver) save(withHits bool) (int, error) {
	now := s.cache.recorded()
	if !withHits {
		now.hits = s.saved.hits
	}
	if now == s.saved {
		return 0, nil
	}
	var changed []*entry
	var add []store.Served
	obsolete := maps.Clone(s.ids) // will be left with the evicted and the replaced
	for e, d := range s.cache.all {
		if e.saved.id == 0 || e.saved.digest != d.Digest || withHits && e.saved.hits != d.Hits {
			changed, add = append(changed, e), append(add, d)
		} else {
			delete(obsolete, e.saved.id)
		}
	}
	if err := s.store.SaveServed(add, slices.Sorted(maps.Keys(obsolete)), s.limit); err != nil {
		return len(add), err
	}
	for id := range obsolete {
		delete(s.ids, id)
	}
	for i, d := range add {
		changed[i].saved, s.ids[d.ID] = savedState{d.ID, d.Hits, d.Digest}, true
	}
	if s.saved = now; withHits {
		s.hitsSavedAt = time.Now()
	}
	return len(add), nil
}
