package parallel

import (
	"runtime"
	"sync/atomic"
)

// A team is threads of another runtime, such as OpenMP's. They spin between that
// runtime's own loops, so helpers of ours would have to fight them for the cores.
var teams, teamHelpers atomic.Int32

// Lead does some work, and starts no helpers for its loops: the caller's other threads call [Help].
func Lead(work func() error) error {
	teams.Add(1)
	defer teams.Add(-1)
	return work()
}

// Help joins in any loops until it is told that the work is done.
func Help(done *atomic.Bool) {
	defer teamHelpers.Add(-1)
	slot := int(teamHelpers.Add(1))
	if slot >= runtime.GOMAXPROCS(0) { // it would keep the leader from running
		return
	}
	for !done.Load() {
		poll(slot)
	}
}
