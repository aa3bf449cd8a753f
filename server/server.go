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
	"github.com/convtune/convtune/profile"
)

const (
	defaultCacheSize = 1 << 15
	followEvery      = 250 * time.Millisecond
	shutdownTimeout  = 5 * time.Second
)

// Config says what a server serves. Only Store is required.
type Config struct {
	Store string // the path of the store's file
	// Profile answers the requests that name none. Without it, this machine's newest
	// profile does, and goes on answering when others are tuned.
	Profile string
	Token   string // if set, every route but /healthz needs it
	// Warn is told of faults that do not stop the server, such as a full disk, and of
	// changes of profile. It may be called from several goroutines at once. The default is package log.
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
	pages   *pageCache
	metrics *metrics
	close   func() error
}

// New reads the store, and follows it until [Server.Close]. A missing store
// counts as empty; one whose log is damaged is an error.
func New(config Config) (*Server, error) {
	if config.Store == "" {
		return nil, errors.New("server: Config.Store is empty, but must be a path such as convtune.db")
	}
	if config.Warn == nil {
		config.Warn = func(text string) { log.Print("convtune: ", text) }
	}
	s := &Server{config: config, store: store.New(config.Store), pages: newPageCache()}
	s.metrics = newMetrics(s)
	s.view.Store(new(view))
	if err := s.follow(); err != nil {
		return nil, err
	}
	if _, err := s.selection(query{}); err != nil {
		return nil, err
	}
	served, err := s.store.LoadServed()
	if err != nil {
		config.Warn(fmt.Sprintf("starting without the served decisions, as the server cannot read the %v", err))
	}
	size := cmp.Or(config.cacheSize, defaultCacheSize)
	if s.cache, err = newCache(size, served); err != nil {
		return nil, err
	}
	s.handler = s.routes()

	ctx, stop := context.WithCancel(context.Background())
	saver := newSaver(s.cache, s.store, size, served)
	var tasks sync.WaitGroup
	tasks.Go(func() { s.repeat(ctx, readOperation, func() (time.Duration, error) { return followEvery, s.follow() }) })
	tasks.Go(func() { s.repeat(ctx, writeOperation, saver.step) })
	s.close = sync.OnceValue(func() error {
		stop()
		s.store.Hurry()
		tasks.Wait()
		_, err := saver.save(true)
		return err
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

// Close stops following the store, and saves the served decisions. It waits up
// to 5 s for another process's lock. Later requests are still answered, from
// memory, but are not saved.
func (s *Server) Close() error {
	if err := s.close(); err != nil {
		return fmt.Errorf("the served decisions are not saved: %w", err)
	}
	return nil
}

// Traffic returns how often each convolution in the cache was asked of the named
// profile, or was answered by a fallback for want of one.
func (s *Server) Traffic(name string) map[conv.Shape]uint64 {
	hits := map[conv.Shape]uint64{}
	for shape, n := range s.ShapeTraffic(name) {
		if c, ok := shape.(conv.Shape); ok {
			hits[c] = n
		}
	}
	return hits
}

// ShapeTraffic is [Server.Traffic] for a profile of any operator.
func (s *Server) ShapeTraffic(name string) map[profile.Shape]uint64 {
	hits := map[profile.Shape]uint64{}
	for _, d := range s.cache.all {
		if d.Profile == name || d.Fallback && d.Fields == (profile.Fields{}) {
			hits[d.Key()] += d.Hits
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
	grace, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	_ = web.Shutdown(grace) // Close cuts off whatever outlasts it
	return err
}

// repeat runs an operation on the store until ctx ends, and waits between runs
// for as long as it says. A failure gives one warning, however long it lasts.
func (s *Server) repeat(ctx context.Context, operation string, run func() (time.Duration, error)) {
	for failing := false; ctx.Err() == nil; {
		wait, err := run()
		if err != nil {
			s.metrics.storeErrors.WithLabelValues(operation).Inc()
		}
		if err != nil && !failing && ctx.Err() == nil {
			s.config.Warn(fmt.Sprintf("answering from memory, as the server cannot %s the %v", operation, err))
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
}

// warnWriter turns net/http's log into warnings.
type warnWriter func(string)

func (warn warnWriter) Write(line []byte) (int, error) {
	warn(strings.TrimSpace(string(line)))
	return len(line), nil
}
