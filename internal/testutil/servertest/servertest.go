// Package servertest gives tests a small tuned store, and a server on it.
// It is not part of testutil, which the store's own tests import.
package servertest

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

// The store's profile has the backends blocked and native, and knows these shapes.
const (
	Profile  = "here"
	Measured = "1,8,8,8,8,3,3,1,1,1,1,1"  // native is fastest
	Pinned   = "1,8,8,8,16,3,3,1,1,1,1,1" // to native
	Unseen   = "1,8,8,8,24,3,3,1,1,1,1,1" // the model says blocked
)

var backends = []profile.Backend{{Name: "blocked"}, {Name: "native"}}

// Store returns a new store with one profile, which is this machine's.
func Store(t testing.TB) *store.Store {
	st := store.New(filepath.Join(t.TempDir(), "convtune.db"))
	AddProfile(t, st, profile.Profile{Name: Profile, Machine: machine.This()}, "blocked", "native")
	Update(t, st, func(tx *store.Tx) error { return tx.Add(Profile, Sample(Shape(t, Measured), 20, 10)) })
	Update(t, st, func(tx *store.Tx) error { return tx.Pin(Profile, Shape(t, Pinned), "native") })
	return st
}

// AddProfile stores p with the two backends, and a model that always ranks them as given.
func AddProfile(t testing.TB, st *store.Store, p profile.Profile, ranking ...string) {
	t.Helper()
	p.Backends = backends
	Update(t, st, func(tx *store.Tx) error {
		if _, err := tx.Ensure(p); err != nil {
			return err
		}
		return tx.SetModel(p.Name, Model(t, ranking...), nil)
	})
}

// AddConfigurations stores a profile of this machine, in which gemm has the parameter mr and
// needs 100*mr bytes. The larger mr is faster. On the shape Measured, mr=2 took 300 bytes.
func AddConfigurations(t testing.TB, st *store.Store, name string) {
	t.Helper()
	gemm := profile.Backend{Name: "gemm", Params: profile.Params{{Name: "mr", Values: []int64{2, 4, 8}}}}
	if err := gemm.Workspace.UnmarshalText([]byte("100*mr")); err != nil {
		t.Fatal(err)
	}
	Update(t, st, func(tx *store.Tx) error {
		p := profile.Profile{Name: name, Machine: machine.This(), Backends: []profile.Backend{{Name: "direct"}, gemm}, Bounds: "c=..64", Doubts: []string{"busy"}}
		_, err := tx.Ensure(p)
		return errors.Join(err, tx.SetModel(name, Model(t, "gemm:mr=8", "gemm:mr=4", "direct"), nil),
			tx.Pin(name, Shape(t, Pinned), "gemm:mr=2"),
			tx.Add(name, profile.Sample{Shape: Shape(t, Measured), Measurements: []profile.Measurement{
				{Backend: "direct", Status: profile.OK, TimeUS: 9},
				{Backend: "gemm:mr=2", Status: profile.OK, TimeUS: 3, ScratchBytes: 300},
				{Backend: "gemm:mr=8", Status: profile.OK, TimeUS: 1},
			}}))
	})
}

// Model returns a model that ranks its backends in the same order for every shape.
func Model(t testing.TB, ranking ...string) *model.Model {
	t.Helper()
	spec := model.Spec{Nodes: []model.Node{{Ranking: ranking}}}
	for _, name := range slices.Sorted(slices.Values(ranking)) {
		spec.Backends = append(spec.Backends, profile.Backend{Name: name})
	}
	return testutil.Must(model.New(spec))
}

// Sample returns a shape's times on the two backends.
func Sample(s conv.Shape, blockedUS, nativeUS float64) profile.Sample {
	return profile.Sample{Shape: s, Measurements: []profile.Measurement{
		{Backend: "blocked", Status: profile.OK, TimeUS: blockedUS},
		{Backend: "native", Status: profile.OK, TimeUS: nativeUS},
	}}
}

// Shape parses a shape.
func Shape(t testing.TB, text string) conv.Shape {
	t.Helper()
	s, err := conv.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Update changes the store's file through a handle of its own, as another process would.
func Update(t testing.TB, st *store.Store, change func(*store.Tx) error) {
	t.Helper()
	if err := store.New(st.Path()).Update(change); err != nil {
		t.Fatal(err)
	}
}

// Running is a server on a loopback port.
type Running struct {
	*server.Server
	URL  string
	Stop func() // returns once the server has stopped; the test's end calls it too
}

// Start runs a server.
func Start(t testing.TB, config server.Config) Running {
	t.Helper()
	s, l := testutil.Must(server.New(config)), testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- s.Serve(ctx, l) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-done, s.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return Running{s, "http://" + l.Addr().String(), stop}
}

// Eventually waits for something that happens in the background.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
