package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

// meeting has tasks that each wait for the other, so two threads must do them.
type meeting struct{ sync.WaitGroup }

func (m *meeting) Do(_, _ int) {
	m.Done()
	m.Wait()
}

func TestATeamDoesTheTasksInPlaceOfHelpers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	for helpers.Load() > 0 { // of other tests
		runtime.Gosched()
	}
	var done atomic.Bool
	var team sync.WaitGroup
	for range 3 { // more than can run at once
		team.Go(func() { Help(&done) })
	}
	_ = Lead(func() error {
		var m meeting
		m.Add(2)
		new(Loop).Run(2, 2, &m)
		if n := helpers.Load(); n > 0 {
			t.Errorf("%d helpers were started", n)
		}
		return nil
	})
	done.Store(true)
	team.Wait()
}
