package fleet

import (
	"sync"
	"time"
)

// consecutiveFailures is an unbroken series of failures of one repeated operation. Goroutines may share it.
type consecutiveFailures struct {
	mu    sync.Mutex
	err   error // the latest
	since time.Time
}

// record adds a failure, or ends the series if err is nil.
func (s *consecutiveFailures) record(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.since = time.Now()
	}
	s.err = err
}

// lasting returns the latest error if the series has lasted for d, and else nil.
func (s *consecutiveFailures) lasting(d time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.since) < d {
		return nil
	}
	return s.err
}
