// Package server answers over HTTP which backend should run a shape.
//
// Requests are answered from memory and never wait for the store. In the
// background the server follows what other processes commit, and saves the
// decisions that it has served.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/store"
)

const (
	defaultCacheSize = 1 << 15
	followEvery      = 250 * time.Millisecond
	saveEvery        = time.Second
	saveHitsEvery    = 30 * time.Second // when no decision is new
	stopWithin       = 5 * time.Second
)

// Config says what a server serves. Only Store is required.
type Config struct {
	Store     *store.Store
	Profile   string // answers the requests that name none
	Token     string // if set, every route but /healthz needs it
	CacheSize int    // served decisions to remember
	Warn      func(string)
}

// Server is the dispatch service.
type Server struct {
	config  Config
	handler http.Handler
	view    atomic.Pointer[view]
	cache   *cache
	pages   pageCache
	metrics *metrics
	saved   struct { // the cache's changes at its last save
		decided, counted uint64
		at               time.Time
	}
}

// New reads the store. A store that is missing is empty; an unsound one is an error.
func New(config Config) (*Server, error) {
	if config.Warn == nil {
		config.Warn = func(string) {}
	}
	s := &Server{config: config}
	if err := s.follow(); err != nil {
		return nil, err
	}
	if _, err := s.selection(query{}); err != nil {
		return nil, err
	}
	served, err := config.Store.LoadServed()
	if err != nil {
		return nil, err
	}
	s.cache = newCache(cmp.Or(config.CacheSize, defaultCacheSize), served)
	s.metrics = newMetrics(s)
	s.handler = s.routes()
	return s, nil
}

// Traffic returns how often each shape was asked of the named profile, or was
// answered by a fallback for want of one.
func (s *Server) Traffic(name string) map[conv.Shape]uint64 {
	hits := map[conv.Shape]uint64{}
	for _, d := range s.cache.served() {
		if d.Profile == name || strings.Contains(d.Profile, asFallback) {
			hits[d.Shape] += d.Hits
		}
	}
	return hits
}

// Serve answers on l until ctx ends. It then lets the requests under way finish,
// and saves the served decisions.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	web := &http.Server{
		Handler:           s.handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       15 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(warnWriter(s.config.Warn), "", 0),
	}
	var tasks sync.WaitGroup
	tasks.Go(func() { s.repeat(ctx, followEvery, "read", s.follow) })
	tasks.Go(func() { s.repeat(ctx, saveEvery, "write", func() error { return s.save(saveHitsEvery) }) })
	tasks.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.Background(), stopWithin)
		defer cancel()
		if web.Shutdown(grace) != nil {
			_ = web.Close()
		}
	})
	err := web.Serve(l)
	cancel()
	tasks.Wait()
	if err := s.save(0); err != nil {
		s.config.Warn(fmt.Sprintf("the served decisions are not saved: %v", err))
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// repeat does a job on the store until ctx ends. A failure does not stop the
// answers, and is told once for as long as it lasts.
func (s *Server) repeat(ctx context.Context, every time.Duration, verb string, job func() error) {
	failing := false
	for ticks := time.Tick(every); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		err := job()
		if err != nil {
			s.metrics.storeErrors.WithLabelValues(verb).Inc()
		}
		if err != nil && !failing {
			s.config.Warn(fmt.Sprintf("answering from memory, as the server cannot %s the %v", verb, err))
		}
		failing = err != nil
	}
}

// follow adopts the store's present contents.
func (s *Server) follow() error {
	snap, err := s.config.Store.Snapshot()
	if old := s.view.Load(); err == nil && (old == nil || old.snap != snap) {
		s.view.Store(newView(snap))
	}
	return err
}

// save writes the cache if a decision is new, or if its hit counts have gone
// unsaved for longer than patience.
func (s *Server) save(patience time.Duration) error {
	_, decided, counted := s.cache.stats()
	if decided == s.saved.decided && (counted == s.saved.counted || time.Since(s.saved.at) < patience) {
		return nil
	}
	if err := s.config.Store.SaveServed(s.cache.served()); err != nil {
		return err
	}
	s.saved.decided, s.saved.counted, s.saved.at = decided, counted, time.Now()
	return nil
}

// warnWriter turns net/http's log into warnings.
type warnWriter func(string)

func (warn warnWriter) Write(line []byte) (int, error) {
	warn(strings.TrimSpace(string(line)))
	return len(line), nil
}
