// Package server answers over HTTP which backend should run a shape. A [Server]
// is an [http.Handler], so it can be mounted in another program's HTTP server.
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
	Store   string // the path of the store's file
	Profile string // answers the requests that name none
	Token   string // if set, every route but /healthz needs it
	// Warn is told of faults that do not stop the server, such as a full disk. It
	// may be called from several goroutines at once. By default they go to package log.
	Warn func(string)

	cacheSize int // for tests
}

// Server is the dispatch service. Goroutines may share it.
type Server struct {
	config  Config
	store   *store.Store
	handler http.Handler
	view    atomic.Pointer[view]
	cache   *cache
	pages   pageCache
	metrics *metrics
	close   func() error
	saved   struct { // the cache's changes at its last save
		decided, counted uint64
		at               time.Time
	}
}

// New reads the store, and follows it until [Server.Close]. A missing store
// counts as empty; a damaged one is an error.
func New(config Config) (*Server, error) {
	if config.Store == "" {
		return nil, errors.New("server: Config.Store is empty, but must be a path such as convtune.db")
	}
	if config.Warn == nil {
		config.Warn = func(text string) { log.Print("convtune: ", text) }
	}
	s := &Server{config: config, store: store.New(config.Store)}
	if err := s.follow(); err != nil {
		return nil, err
	}
	if _, err := s.selection(query{}); err != nil {
		return nil, err
	}
	served, err := s.store.LoadServed()
	if err != nil {
		return nil, err
	}
	s.cache = newCache(cmp.Or(config.cacheSize, defaultCacheSize), served)
	s.metrics = newMetrics(s)
	s.handler = s.routes()

	ctx, stop := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	tasks.Go(func() { s.repeat(ctx, followEvery, "read", s.follow) })
	tasks.Go(func() { s.repeat(ctx, saveEvery, "write", func() error { return s.save(saveHitsEvery) }) })
	s.close = sync.OnceValue(func() error {
		stop()
		tasks.Wait()
		return s.save(0)
	})
	return s, nil
}

// ServeHTTP answers a request. To mount the server below a path, use [http.StripPrefix].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.URL.Path, "/") { // the stripped prefix ended in a slash
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, ""
	}
	s.handler.ServeHTTP(w, r)
}

// Close stops following the store, and saves the served decisions. Later
// requests are still answered, from memory, but are not saved.
func (s *Server) Close() error {
	if err := s.close(); err != nil {
		return fmt.Errorf("the served decisions are not saved: %w", err)
	}
	return nil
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

// Serve answers on l, with time limits for slow clients, until ctx ends. It then
// gives the requests under way 5 s to finish. It does not close the server.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	web := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       15 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(warnWriter(s.config.Warn), "", 0),
	}
	defer web.Close()
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(l) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), stopWithin)
	defer cancel()
	_ = web.Shutdown(grace) // Close cuts off whatever outlasts it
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
	snap, err := s.store.Snapshot()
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
	if err := s.store.SaveServed(s.cache.served()); err != nil {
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
