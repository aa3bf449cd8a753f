package main

// #include "bridge.h"
import "C"

import (
	"context"
	"sync/atomic"
	"time"
	"unsafe"
)

// stopInterval keeps the questions few, since Python has to take its interpreter's lock to answer one.
const stopInterval = 50 * time.Millisecond

var start = time.Now()

// stoppable is a context that asks a C function whether it has ended. It asks in Err, which a run
// calls as it works, but only on the caller's thread: Python can handle a signal on no other.
type stoppable struct {
	context.Context
	cancel   context.CancelFunc
	stop     C.convtune_stop
	argument unsafe.Pointer
	caller   C.uintptr_t
	due      atomic.Int64 // since start
}

func untilStopped(stop C.convtune_stop, argument unsafe.Pointer) context.Context {
	if stop == nil {
		return context.Background()
	}
	s := &stoppable{stop: stop, argument: argument, caller: C.this_thread()}
	s.Context, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *stoppable) Err() error {
	if s.Context.Err() == nil && time.Since(start) >= time.Duration(s.due.Load()) && C.this_thread() == s.caller {
		if C.call_stop(s.stop, s.argument) != 0 {
			s.cancel()
		}
		s.due.Store(int64(time.Since(start) + stopInterval))
	}
	return s.Context.Err()
}
