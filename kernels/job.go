package kernels

import "github.com/convtune/convtune/internal/parallel"

// jobs keeps finished jobs for their scratch.
var jobs parallel.Pool[job]

// job is one Run.
type job struct {
	loop       parallel.Loop
	algorithm  algorithm
	workspaces []*workspace // one a thread
}

func (j *job) run(p *Plan, o operands) {
	for len(j.workspaces) < p.threads {
		j.workspaces = append(j.workspaces, new(workspace))
	}
	for _, w := range j.workspaces[:p.threads] {
		w.reserve(p.set, &p.cost.scratch)
		w.operands = o
	}
	j.algorithm = p.algorithm
	j.loop.Run(p.threads, p.cost.tasks, j)
	j.algorithm = nil
	for _, w := range j.workspaces[:p.threads] {
		w.runState = runState{} // let go of the caller's tensors
	}
}

func (j *job) Do(slot, task int) { j.algorithm.run(j.workspaces[slot], task) }
