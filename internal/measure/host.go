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

// host keeps a worker running on a set of CPUs, through any number of restarts.
type host struct {
	worker *worker
	cpus   []int
	config *Config

	process  *process        // nil while stopped
	loaded   *trial          // whose shape the process holds
	prepared map[string]bool // the backends that have touched that shape
	paused   bool
}

// start runs the worker and returns the backends that it offers.
func (h *host) start(ctx context.Context) ([]profile.Backend, error) {
	offers, err := h.greet(ctx)
	if err == nil {
		return offers, nil
	}
	h.stop()
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	} else if ctx.Err() != nil {
		return nil, fmt.Errorf("starting worker %q: %w", h.worker.label, context.Cause(ctx))
	}
	// The cause is not wrapped, lest it be taken for one backend's fault.
	return nil, fmt.Errorf("starting worker %q: %s", h.worker.label, err.Error())
}

func (h *host) greet(ctx context.Context) (_ []profile.Backend, err error) {
	if h.process, err = startProcess(h.worker.command, h.cpus, h.config.MaxMemory); err != nil {
		return nil, err
	}
	settings := h.config.Settings
	hello := protocol.Request{Op: protocol.Hello, Protocol: protocol.Version, Threads: settings.Threads, Layout: &settings.Layout}
	reply, err := h.process.call(ctx, hello, max(helloTimeout, h.config.Timeout))
	if err != nil {
		return nil, err
	}
	if err := checkOffers(reply.Backends); err != nil {
		return nil, err
	}
	if first := h.worker.offers; first != nil && !reflect.DeepEqual(first, reply.Backends) {
		return nil, errors.New("its backends or their versions changed during the run")
	}
	return reply.Backends, nil
}

func (h *host) stop() {
	if h.process != nil {
		h.process.kill()
	}
	h.process, h.loaded, h.prepared, h.paused = nil, nil, nil, false
}

// setPaused freezes or thaws the process.
func (h *host) setPaused(paused bool) {
	if h.process == nil || h.paused == paused {
		return
	}
	if h.paused = paused; paused {
		pauseGroup(h.process.cmd.Process)
	} else {
		resumeGroup(h.process.cmd.Process)
	}
}
