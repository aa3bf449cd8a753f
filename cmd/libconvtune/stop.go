package main

// #include "bridge.h"
import "C"

import (
	"context"
	"time"
)

// stopInterval keeps the questions few, since Python has to take its interpreter's lock to answer one.
const stopInterval = 50 * time.Millisecond

// stoppable is a context that asks a C function whether it has ended. It asks in Err, which a
// run calls as it works, on the caller's thread: only there can Python handle a signal.
type stoppable struct {
	context.Context
	cancel   context.CancelFunc
	stop     C.convtune_stop
	argument C.uintptr_t // it may be a small number, which Go takes for a damaged pointer
	asked    time.Time
}

func untilStopped(stop C.convtune_stop, argument C.uintptr_t) context.Context {
	if stop == nil {
		return context.Background()
	}
	s := &stoppable{stop: stop, argument: argument}
	s.Context, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *stoppable) Err() error {
	if s.Context.Err() == nil && time.Since(s.asked) >= stopInterval {
		if C.call_stop(s.stop, s.argument) != 0 {
			s.cancel()
		}
		s.asked = time.Now()
	}
	return s.Context.Err()
}
