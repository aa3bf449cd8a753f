package machine

import (
	"context"
	"sync"
	"time"
)

const (
	heartbeat = 50 * time.Millisecond
	// minSuspension is longer than a busy machine or a CPU quota normally keeps a thread waiting.
	minSuspension = 250 * time.Millisecond
)

// Clock stands still while the process is suspended: by a signal, the cgroup
// freezer or system sleep. The last two tell a process nothing, so the clock
// reads itself often and takes a long gap between readings for a suspension.
type Clock struct {
	stop context.CancelFunc

	mu        sync.Mutex
	last      time.Time
	behind    time.Duration // the monotonic clock
	suspended time.Duration
}

// StartClock returns a clock that shows the present time. It must be stopped.
func StartClock() *Clock {
	running, stop := context.WithCancel(context.Background())
	c := &Clock{stop: stop, last: time.Now()}
	go func() {
		for ticks := time.Tick(heartbeat); ; c.Now() {
			select {
			case <-ticks:
			case <-running.Done():
				return
			}
		}
	}()
	return c
}

// Stop ends the clock's use.
func (c *Clock) Stop() { c.stop() }

// Now returns the time, less that of the suspensions so far.
func (c *Clock) Now() time.Time {
	now, _ := c.read()
	return now
}

// Since is [time.Since] on this clock.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Until is [time.Until] on this clock.
func (c *Clock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

// Suspended returns how long the process has been suspended so far.
func (c *Clock) Suspended() time.Duration {
	_, suspended := c.read()
	return suspended
}

func (c *Clock) read() (now time.Time, suspended time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now = time.Now()
	// On most systems only the wall clock runs on through sleep.
	c.advance(now.Sub(c.last), now.Round(0).Sub(c.last))
	c.last = now
	return now.Add(-c.behind), c.suspended
}

func (c *Clock) advance(monotonic, wall time.Duration) {
	if monotonic > minSuspension {
		c.behind += monotonic
	}
	if gap := max(monotonic, wall); gap > minSuspension {
		c.suspended += gap
	}
}

// WithTimeout is [context.WithTimeoutCause] on this clock, except that the
// context's error is always [context.Canceled]. Its deadline is the earliest time
// at which it may end.
func (c *Clock) WithTimeout(parent context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	end := c.Now().Add(d)
	var mu sync.Mutex // guards timer
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(d, func() {
		mu.Lock()
		defer mu.Unlock()
		if left := c.Until(end); left > 0 && ctx.Err() == nil {
			timer.Reset(left)
		} else {
			cancel(cause)
		}
	})
	deadline := time.Now().Add(d)
	if earlier, ok := parent.Deadline(); ok && earlier.Before(deadline) {
		deadline = earlier
	}
	return deadlineContext{ctx, deadline}, func() {
		cancel(nil)
		timer.Stop()
	}
}

type deadlineContext struct {
	context.Context
	deadline time.Time
}

func (c deadlineContext) Deadline() (time.Time, bool) { return c.deadline, true }
