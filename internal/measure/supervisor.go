package measure

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/convtune/convtune/internal/protocol"
	"github.com/convtune/convtune/profile"
)

// helloTimeout allows for importing a large library from a cold disk.
const helloTimeout = 2 * time.Minute

// supervisor keeps a worker running on a set of CPUs, through any number of restarts.
type supervisor struct {
	worker *worker
	cpus   []int
	config *Config

	process  *process        // nil while stopped
	loaded   *race           // whose shape the process holds
	prepared map[string]bool // the backends that have touched that shape
	paused   bool
}

// start runs the worker and returns the backends that it offers.
func (s *supervisor) start(ctx context.Context) ([]profile.Backend, error) {
	offers, err := s.hello(ctx)
	if err == nil {
		return offers, nil
	}
	s.stop()
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	} else if ctx.Err() != nil {
		return nil, fmt.Errorf("starting worker %q: %w", s.worker.label, context.Cause(ctx))
	}
	// The cause is not wrapped, lest it be taken for one backend's fault.
	return nil, fmt.Errorf("starting worker %q: %s", s.worker.label, err.Error())
}

func (s *supervisor) hello(ctx context.Context) (_ []profile.Backend, err error) {
	if s.process, err = startProcess(s.worker.command, s.cpus, s.config.MaxMemory); err != nil {
		return nil, err
	}
	settings := s.config.Settings
	request := protocol.Request{Op: protocol.Hello, Protocol: protocol.Version, Threads: settings.Threads, Layout: &settings.Layout}
	reply, err := s.process.call(ctx, request, max(helloTimeout, s.config.Timeout))
	if err != nil {
		return nil, err
	}
	if err := checkOffers(reply.Backends); err != nil {
		return nil, err
	}
	if first := s.worker.offers; first != nil && !reflect.DeepEqual(first, reply.Backends) {
		return nil, errors.New("its backends or their versions changed during the run")
	}
	return reply.Backends, nil
}

func (s *supervisor) stop() {
	if s.process != nil {
		s.process.kill()
	}
	s.process, s.loaded, s.prepared, s.paused = nil, nil, nil, false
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
