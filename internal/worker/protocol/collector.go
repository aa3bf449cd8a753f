package protocol

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// garbageAllowed is small enough that packed weights keep landing on pages
// that are already mapped, and large enough that collections are rare.
const garbageAllowed = 32 << 20

// collector replaces the automatic garbage collector with one that runs on request.
type collector struct {
	gcPercent int
	allocated [1]metrics.Sample
	collected uint64 // the value of allocated at the last collection
}

func newCollector() *collector {
	return &collector{gcPercent: debug.SetGCPercent(-1), allocated: [1]metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}}
}

func (c *collector) release() { debug.SetGCPercent(c.gcPercent) }

// collect runs a collection if enough garbage may have built up.
func (c *collector) collect() {
	metrics.Read(c.allocated[:])
	if now := c.allocated[0].Value.Uint64(); now-c.collected > garbageAllowed {
		runtime.GC()
		c.collected = now
	}
}
