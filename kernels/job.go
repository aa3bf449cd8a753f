package kernels

import "github.com/convtune/convtune/internal/cpu/parallel"

// jobs keeps finished jobs for their scratch.
var jobs parallel.Pool[job]

// job is one run, or a part of one.
type job struct {
	loop       parallel.Loop
	algorithm  algorithm
	first      int          // task
	workspaces []*workspace // one a thread
}

func (j *job) run(p *Plan, o operands, threads int, tasks span) {
	for len(j.workspaces) < threads {
		j.workspaces = append(j.workspaces, new(workspace))
	}
	for _, w := range j.workspaces[:threads] {
		w.reserve(p.set, &p.cost.scratch)
		w.operands = o
	}
	j.algorithm, j.first = p.algorithm, tasks.lo
	j.loop.Run(threads, tasks.len(), j)
	j.algorithm = nil
	for _, w := range j.workspaces[:threads] {
		w.runState = runState{} // let go of the caller's tensors
	}
}

func (j *job) Do(slot, task int) { j.algorithm.run(j.workspaces[slot], j.first+task) }
