package protocol

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// garbageAllowed is small enough that packed weights keep landing on pages
// that are already mapped, and large enough that collections are rare.
const garbageAllowed = 32 << 20

// heap replaces the automatic garbage collector with one that runs on request.
type heap struct {
	gcPercent int
	allocated [1]metrics.Sample
	collected uint64 // the value of allocated at the last collection
}

func takeOverHeap() *heap {
	return &heap{gcPercent: debug.SetGCPercent(-1), allocated: [1]metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}}
}

func (h *heap) release() { debug.SetGCPercent(h.gcPercent) }

// tidy collects garbage if enough of it may have built up.
func (h *heap) tidy() {
	metrics.Read(h.allocated[:])
	if now := h.allocated[0].Value.Uint64(); now-h.collected > garbageAllowed {
		runtime.GC()
		h.collected = now
	}
}
