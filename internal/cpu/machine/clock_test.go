package machine

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimeoutLeavesOutASuspension(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, late := &Clock{last: time.Now()}, errors.New("late")
		ctx, cancel := c.WithTimeout(t.Context(), time.Second, late)
		defer cancel()
		time.Sleep(8 * time.Second) // without a heartbeat, as in a stopped process
		resumed := time.Now()
		for ctx.Err() == nil {
			time.Sleep(heartbeat)
			c.Now()
		}
		if ran := time.Since(resumed); c.Suspended() != 8*time.Second || ran < time.Second || ran > time.Second+heartbeat || !errors.Is(context.Cause(ctx), late) {
			t.Errorf("suspended for %v, then ran for %v and ended with %v; want 8s and 1s", c.Suspended(), ran, context.Cause(ctx))
		}
	})
}

func TestSystemSleepShowsOnlyOnTheWallClock(t *testing.T) {
	var c Clock
	c.advance(heartbeat, time.Hour)
	c.advance(heartbeat, -time.Minute) // the date was set back
	if c.suspended != time.Hour || c.behind != 0 {
		t.Errorf("suspended for %v, and %v behind; want an hour and nothing", c.suspended, c.behind)
	}
}
