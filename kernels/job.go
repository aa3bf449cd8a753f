package kernels

import (
	"time"

	"github.com/convtune/convtune/internal/cpu/parallel"
)

// jobs keeps finished jobs for their scratch.
var jobs parallel.Pool[job]

// job is one run, or a part of one.
type job struct {
	loop       parallel.Loop
	plan       *Plan
	first      int          // task
	workspaces []*workspace // one a thread
}

func (j *job) run(p *Plan, o operands, threads int, tasks span, times []time.Duration) {
	for len(j.workspaces) < threads {
		j.workspaces = append(j.workspaces, new(workspace))
	}
	for _, w := range j.workspaces[:threads] {
		w.reserve(p.set, &p.cost.scratch)
		if w.operands = o; times != nil {
			w.times = make([]time.Duration, len(times))
		}
	}
	j.plan, j.first = p, tasks.lo
	j.loop.Run(threads, tasks.len(), j)
	j.plan = nil
	for _, w := range j.workspaces[:threads] {
		for i, t := range w.times {
			times[i] += t
		}
		w.runState, w.bandState = runState{}, bandState{} // let go of the caller's tensors
	}
}

func (j *job) Do(slot, task int) {
	window, part := j.plan.cost.grid.at(j.first + task)
	j.plan.body.run(j.workspaces[slot], window, part)
}
