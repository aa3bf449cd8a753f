package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type counter struct {
	done []atomic.Int32
	busy [3]atomic.Bool
	bad  atomic.Bool
}

func (c *counter) Do(slot, task int) {
	if c.busy[slot].Swap(true) {
		c.bad.Store(true)
	}
	c.done[task].Add(1)
	c.busy[slot].Store(false)
}

func TestEachTaskIsDoneOnceInASlotOfItsOwn(t *testing.T) {
	var loop Loop
	for run := range 600 {
		c := counter{done: make([]atomic.Int32, run*7%500)}
		loop.Run(1+run%3, len(c.done), &c)
		for task := range c.done {
			if n := c.done[task].Load(); n != 1 || c.bad.Load() {
				t.Errorf("run %d: task %d was done %d times; a slot was shared: %v", run, task, n, c.bad.Load())
				return
			}
		}
	}
}

func TestIdleMemoryIsGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pool Pool[int]
		held := func() int {
			pool.mu.Lock()
			defer pool.mu.Unlock()
			return len(pool.idle)
		}
		var burst sync.WaitGroup
		for range 200 {
			burst.Go(func() {
				j := pool.Get()
				time.Sleep(time.Millisecond)
				pool.Put(j)
			})
		}
		burst.Wait()
		if n := held(); n > runtime.NumCPU() {
			t.Errorf("%d items stay after a burst", n)
		}

		kept := pool.Get()
		pool.Put(kept)
		for range 10 {
			time.Sleep(idleTimeout * 7 / 10)
			if j := pool.Get(); j != kept {
				t.Fatal("an item in steady use was dropped")
			}
			pool.Put(kept)
		}
		if n := held(); n != 1 {
			t.Errorf("%d items stay for one caller", n)
		}
		if time.Sleep(3 * idleTimeout); held() != 0 {
			t.Errorf("%d items stay in an idle process", held())
		}
	})
}

func TestLoopsRunSideBySide(t *testing.T) {
	var callers sync.WaitGroup
	for range 2 * len(offers) {
		callers.Go(func() { TestEachTaskIsDoneOnceInASlotOfItsOwn(t) })
	}
	if callers.Wait(); wanted.Load() != 0 {
		t.Errorf("%d helpers are still wanted", wanted.Load())
	}
}

type slots struct {
	meeting
	used [8]atomic.Bool
}

func (s *slots) Do(slot, task int) {
	s.used[slot].Store(true)
	s.meeting.Do(slot, task)
}

func TestAHelperKeepsItsSlot(t *testing.T) {
	for helpers.Load() > 0 { // of other tests
		runtime.Gosched()
	}
	for usual := 1; usual < 8; usual++ {
		var s slots
		s.Add(2)
		go func() {
			for !poll(usual) {
				runtime.Gosched()
			}
		}()
		_ = Lead(func() error { new(Loop).Run(8, 2, &s); return nil })
		if !s.used[usual].Load() {
			t.Errorf("helper %d took another slot", usual)
		}
	}
}
