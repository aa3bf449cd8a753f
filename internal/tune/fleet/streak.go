package fleet

import (
	"sync"
	"time"
)

// streak is an unbroken series of failures of one repeated operation. Goroutines may share it.
type streak struct {
	mu    sync.Mutex
	err   error // the latest
	since time.Time
}

// record adds a failure, or ends the streak if err is nil.
func (s *streak) record(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.since = time.Now()
	}
	s.err = err
}

// lasting returns the latest error if the streak has lasted for d, and else nil.
func (s *streak) lasting(d time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.since) < d {
		return nil
	}
	return s.err
}
