package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// spinTimeout is how long an idle helper polls before it ends. Waking a thread
	// takes as long as a small layer, and the next layer usually comes at once.
	spinTimeout   = 300 * time.Microsecond
	spinsPerYield = 1 << 14
)

var (
	// offers are the running loops, which helpers poll. So one store starts any number of them.
	offers = make([]atomic.Pointer[work], min(runtime.NumCPU(), 32))

	wanted  atomic.Int32 // helpers, by all the loops together
	helpers atomic.Int32 // that have been started
	begun   atomic.Int32 // of those, which numbers them
)

// offer returns w's place among the offers. It is nil if so many loops run that no core is idle.
func offer(w *work) *atomic.Pointer[work] {
	need := wanted.Add(int32(w.threads - 1))
	for helpers.Load() < need && int(helpers.Load()) < runtime.GOMAXPROCS(0) && teams.Load() == 0 {
		helpers.Add(1)
		go runHelper() // an argument would allocate
	}
	for i := range offers {
		if offers[i].CompareAndSwap(nil, w) {
			return &offers[i]
		}
	}
	return nil
}

func withdraw(w *work, place *atomic.Pointer[work]) {
	wanted.Add(int32(1 - w.threads))
	if place != nil {
		place.CompareAndSwap(w, nil)
	}
}

// poll joins a loop, if one has an open share.
func poll(slot int) bool {
	for i := range offers {
		if w := offers[i].Load(); w != nil && w.join(slot, &offers[i]) {
			return true
		}
	}
	return false
}

func runHelper() {
	defer helpers.Add(-1)
	defer begun.Add(-1)
	slot := int(begun.Add(1))
	for idleSince, spins := time.Now(), 1; ; spins++ {
		if poll(slot) {
			idleSince, spins = time.Now(), 0
		} else if spins%spinsPerYield == 0 {
			if time.Since(idleSince) > spinTimeout {
				return
			}
			runtime.Gosched()
		}
	}
}
