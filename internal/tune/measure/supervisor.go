package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

const (
	minHelloTimeout = time.Second // for a process to start at all
	// slowHelloTimeout allows for importing a large library from a cold disk.
	slowHelloTimeout = 2 * time.Minute
)

// supervisor keeps a worker running on a set of CPUs, through any number of restarts.
type supervisor struct {
	worker *worker
	cpus   []int
	plan   *Plan
	clock  *machine.Clock

	process  *process        // nil while stopped
	loaded   *trial          // whose shape the process holds
	prepared map[string]bool // the backends that have touched that shape
	shapes   map[string]int  // how many shapes each backend has touched in the process
	paused   bool
}

// start runs the worker and returns the backends that it offers.
func (s *supervisor) start(ctx context.Context) ([]profile.Backend, error) {
	offers, err := s.hello(ctx)
	if err == nil {
		return offers, nil
	}
	s.stop()
	if _, unsupported := errors.AsType[unsupportedError](err); unsupported && s.worker.offers == nil {
		return nil, err
	}
	if cause := context.Cause(ctx); errors.Is(cause, context.DeadlineExceeded) {
		return nil, fmt.Errorf("starting worker %q: %w", s.worker.label, cause)
	} else if cause != nil {
		return nil, ctx.Err()
	}
	// The cause is not wrapped, lest it be taken for one backend's fault.
	return nil, fmt.Errorf("starting worker %q: %s", s.worker.label, err.Error())
}

func (s *supervisor) hello(ctx context.Context) (_ []profile.Backend, err error) {
	if s.process, err = startProcess(s.worker.command, s.cpus, s.plan.startMemory(), s.clock); err != nil {
		return nil, err
	}
	s.shapes = map[string]int{}
	settings := s.plan.Settings
	request := protocol.Request{Op: protocol.Hello, Protocol: protocol.Version, Threads: settings.Threads, Layout: &settings.Layout, Workload: s.plan.workload()}
	reply, err := s.process.call(ctx, request, s.helloTimeout())
	if f, ok := errors.AsType[*fault](err); ok && f.status == profile.Hung {
		return nil, fmt.Errorf("hung: %w; if it is only slow to start, raise --timeout", err)
	} else if ok && f.status == profile.Unsupported {
		return nil, unsupportedError(f.cause)
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkWorkload(request.Workload, reply), checkOffers(reply.Declared, reply.Backends)); err != nil {
		return nil, err
	}
	if w := s.worker; w.offers == nil {
		w.declared, w.device, w.unavailable = reply.Declared, deviceOf(reply), reply.Unavailable
	} else if !reflect.DeepEqual(w.offers, reply.Backends) || !reflect.DeepEqual(w.declared, reply.Declared) || w.device != deviceOf(reply) {
		return nil, errors.New("its backends, their versions, its operator or its device changed during the run")
	}
	s.fitMemory()
	return reply.Backends, nil
}

// helloTimeout is the user's timeout, except for a worker that is known to start in the end.
func (s *supervisor) helloTimeout() time.Duration {
	if s.plan.Timeout == 0 || s.worker.ours || s.worker.offers != nil {
		return max(s.plan.Timeout, slowHelloTimeout)
	}
	return max(s.plan.Timeout, minHelloTimeout)
}

// fitMemory lowers a started worker's cap to its share of the cgroup's limit. The
// cap counts pages that a runtime maps and never touches, so a share that is too
// small for those still leaves room for the tensors.
func (s *supervisor) fitMemory() {
	if share := s.plan.memoryShare; share != 0 {
		pid := s.process.cmd.Process.Pid
		limitMemory(pid, max(share, machine.DataSize(pid)+share/2))
	}
}

func (s *supervisor) stop() {
	if s.process != nil {
		s.process.kill()
	}
	s.process, s.loaded, s.prepared, s.shapes, s.paused = nil, nil, nil, nil, false
}

// setPaused stops or continues the process.
func (s *supervisor) setPaused(paused bool) {
	if s.process == nil || s.paused == paused {
		return
	}
	if s.paused = paused; paused {
		pauseGroup(s.process.cmd.Process)
	} else {
		resumeGroup(s.process.cmd.Process)
	}
}
