package measure

import (
	"cmp"
	"fmt"

	"github.com/convtune/convtune/profile"
)

// maxMACs is several seconds of the fastest backend, for each of many runs.
const maxMACs = 2e11

// startMemory is the cap under which a worker starts.
func (c Plan) startMemory() int64 { return cmp.Or(c.MaxMemory, min(4<<30, physicalMemory()/2)) }

// workerMemory is what a worker may use for a shape.
func (c Plan) workerMemory() int64 { return cmp.Or(c.memoryShare, c.startMemory()) }

// shortOfMemory reports whether a cgroup leaves a worker so little that it may fail for that alone.
func (c Plan) shortOfMemory() bool { return c.memoryShare != 0 && c.memoryShare < 1<<30 }

// shareMemory divides half of a cgroup's limit among the workers of all instances,
// unless the user chose their cap. The rest is for this process and the libraries' code.
func (p *Pool) shareMemory(limit int64) {
	started := p.instances[0].supervisors
	share := limit / 2 / int64(len(started)*len(p.instances))
	if p.plan.MaxMemory != 0 || share >= p.plan.startMemory() {
		return
	}
	p.plan.memoryShare = share
	for _, sup := range started {
		sup.fitMemory()
	}
}

// TooLarge says why s is too large to time, or returns "".
func (p *Pool) TooLarge(s profile.Shape) string {
	// The other half is for packed weights, reorders and scratch. A device says for itself what it can hold.
	if size, limit := p.op.Bytes(s), p.plan.workerMemory(); size > limit/2 && !p.plan.onDevice() {
		why := fmt.Sprintf("its tensors take %d MiB, over half of a worker's %d MiB", size>>20, limit>>20)
		if p.plan.memoryShare != 0 {
			why += " under the cgroup's memory limit"
		}
		return why
	}
	if work := p.op.Work(s); work > maxMACs {
		return fmt.Sprintf("it takes %.2g multiply-adds, over the limit of %.2g", work, maxMACs)
	}
	return ""
}
