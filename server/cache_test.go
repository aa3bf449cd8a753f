package server_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

func TestCacheAndHitsSurviveAStop(t *testing.T) {
	st := servertest.Store(t)
	s := start(t, st)
	for range 3 {
		s.dispatch(unseen)
	}
	s.dispatch(measured)
	s.Stop()
	shape := servertest.Shape(t, measured)
	servertest.Update(t, st, func(tx *store.Tx) error { return tx.Add(here, servertest.Sample(shape, 5, 10)) })

	s = start(t, st)
	if !s.dispatch(unseen).Cached || s.dispatch(pinned).Cached || s.dispatch(measured).Cached {
		t.Error("only the decision that was served, and is unchanged, should be cached")
	}
	if hits := s.Traffic(here)[servertest.Shape(t, unseen)]; hits != 4 {
		t.Errorf("%d hits, want 4", hits)
	}
}

func TestCacheIsSavedWhileServing(t *testing.T) {
	t.Parallel()
	st := servertest.Store(t)
	start(t, st).dispatch(unseen)
	servertest.Eventually(t, "the save", func() bool {
		served, err := st.LoadServed()
		return err == nil && len(served) == 1
	})
}

func TestCacheIsBoundedAndKeepsWhatIsWanted(t *testing.T) {
	st := servertest.Store(t)
	s := startWith(t, server.Config{Store: st.Path()}.WithCacheSize(16))
	s.dispatch(unseen)
	for i := range 200 {
		if i%10 == 0 && !s.dispatch(unseen).Cached {
			t.Fatalf("%d one-off shapes pushed out one that is asked for often", i)
		}
		s.dispatch(fmt.Sprintf("c=%d,h=4,w=4,m=4,k=1", i+1))
	}
	s.Stop()
	if served, err := st.LoadServed(); err != nil || len(served) != 16 {
		t.Errorf("%d decisions are stored (%v), want 16", len(served), err)
	}
}

func TestConcurrentRequestsAreAllCounted(t *testing.T) {
	s := start(t, servertest.Store(t))
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for range 25 {
				s.dispatch(unseen)
			}
		})
	}
	clients.Wait()
	if hits := s.Traffic(here)[servertest.Shape(t, unseen)]; hits != 200 {
		t.Errorf("%d hits, want 200", hits)
	}
}

func TestAFloodOfOneOffShapesEvictsNoFrequentOne(t *testing.T) {
	st := servertest.Store(t)
	config := server.Config{Store: st.Path()}.WithCacheSize(16)
	s := startWith(t, config)
	s.do("POST /dispatch", batchOf(2, ""))
	for round := range 3 {
		for i := range 40 {
			s.dispatch(fmt.Sprintf("c=%d,h=4,w=4,m=%d,k=1", i+1, round+1))
		}
		s.Stop()
		s = startWith(t, config)
	}
	if !s.dispatch(unseen).Cached {
		t.Error("the frequent shape was evicted")
	}
}

// mark is a warning that no resolver gives, so a reply that has it came from the store.
const mark = "from the store"

func markStoredDecisions(t *testing.T, st *store.Store) {
	served := testutil.Must(st.LoadServed())
	for i := range served {
		served[i].Decision = bytes.Replace(served[i].Decision, []byte(`"warnings":[]`), []byte(`"warnings":["`+mark+`"]`), 1)
	}
	if err := st.SaveServed(served, nil, len(served)); err != nil {
		t.Fatal(err)
	}
}

func TestAStoredDecisionAnswersWhileItsInputsAreUnchanged(t *testing.T) {
	const stored, same, changed = "stored", "same", "changed" // same is decided again, with the same result
	parse := func(text string) conv.Shape { return servertest.Shape(t, text) }
	update := func(change func(*store.Tx) error) func(*testing.T, *store.Store) {
		return func(t *testing.T, st *store.Store) { servertest.Update(t, st, change) }
	}
	nothing := func(*testing.T, *store.Store) {}
	shapes := []string{unseen, measured, pinned}
	for _, tt := range []struct {
		name   string
		change func(*testing.T, *store.Store)
		query  string
		want   []string // for each of the shapes
	}{
		{"nothing", nothing, "", []string{stored, stored, stored}},
		{"another profile", func(t *testing.T, st *store.Store) {
			servertest.AddProfile(t, st, profile.Profile{Name: "there", Machine: profile.Machine{CPU: "other"}}, "native", "blocked")
		}, "", []string{stored, stored, stored}},
		{"a first measurement", update(func(tx *store.Tx) error {
			return tx.Add(here, servertest.Sample(parse(unseen), 1, 2))
		}), "", []string{changed, stored, stored}},
		{"a new time", update(func(tx *store.Tx) error {
			return tx.Add(here, servertest.Sample(parse(measured), 20, 11))
		}), "", []string{stored, changed, stored}},
		{"the pins", update(func(tx *store.Tx) error {
			return errors.Join(tx.Pin(here, parse(measured), "blocked"), tx.Unpin(here, parse(pinned)))
		}), "", []string{stored, changed, changed}},
		{"the model", update(func(tx *store.Tx) error {
			return tx.SetModel(here, servertest.Model(t, "native", "blocked"), nil)
		}), "", []string{changed, changed, changed}},
		{"a backend's version", update(func(tx *store.Tx) error {
			_, err := tx.Ensure(profile.Profile{Name: here, Machine: machine.This(), Backends: []profile.Backend{{Name: "blocked"}, {Name: "native", Version: "2"}}})
			return err
		}), "", []string{same, changed, same}},
		{"the query's warnings", nothing, "?threads=2", []string{same, same, same}},
		{"the program", func(t *testing.T, _ *store.Store) { server.UpgradeProgram(t) }, "", []string{same, same, same}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			for _, method := range []string{http.MethodGet, http.MethodPost} {
				st := servertest.Store(t)
				s := start(t, st)
				s.dispatchAll(method, "", shapes)
				s.Stop()
				markStoredDecisions(t, st)
				tt.change(t, st)

				s = start(t, st)
				var got []string
				for _, d := range s.dispatchAll(method, tt.query, shapes) {
					outcomes := map[[2]bool]string{{true, true}: stored, {true, false}: same, {false, false}: changed}
					got = append(got, outcomes[[2]bool{d.Cached, slices.Contains(d.Warnings, mark)}])
				}
				s.Stop()
				if !slices.Equal(got, tt.want) {
					t.Errorf("%s: got %q, want %q", method, got, tt.want)
				}
			}
		})
	}
}

// dispatchAll asks for the shapes in one POST, or in a GET each.
func (s service) dispatchAll(method, query string, shapes []string) (decisions []resolve.Decision) {
	if method == http.MethodPost {
		body := testutil.Must(json.Marshal(map[string]any{"shapes": shapes}))
		return decode[batch](s.t, s.do("POST /dispatch"+query, string(body)), http.StatusOK).Decisions
	}
	for _, shape := range shapes {
		decisions = append(decisions, s.dispatch(shape+strings.Replace(query, "?", "&", 1)))
	}
	return decisions
}

func TestASaveWritesOnlyWhatChanged(t *testing.T) {
	st := servertest.Store(t)
	ids := func(shapes ...string) map[string]uint64 {
		s := start(t, st)
		s.dispatchAll(http.MethodGet, "", shapes)
		s.Stop()
		ids := map[string]uint64{}
		for _, d := range testutil.Must(st.LoadServed()) {
			if ids[d.Shape.String()] != 0 {
				t.Errorf("%v is stored twice", d.Shape)
			}
			ids[d.Shape.String()] = d.ID
		}
		return ids
	}
	before, after := ids(unseen, measured), ids(measured, pinned)
	if len(after) != 3 || after[unseen] != before[unseen] || after[measured] == before[measured] {
		t.Errorf("the IDs went from %v to %v, but only %s should have kept its own", before, after, unseen)
	}
}

func TestTwoServersKeepEachOthersDecisions(t *testing.T) {
	st := servertest.Store(t)
	a, b := start(t, st), start(t, st)
	a.dispatchAll(http.MethodGet, "", []string{measured, unseen, unseen})
	b.dispatchAll(http.MethodGet, "", []string{pinned, unseen})
	a.Stop()
	b.Stop()
	s := start(t, st)
	if hits := s.Traffic(here)[servertest.Shape(t, unseen)]; hits != 2 {
		t.Errorf("%d hits, want the larger count, 2", hits)
	}
	for _, d := range s.dispatchAll(http.MethodPost, "", []string{measured, pinned, unseen}) {
		if !d.Cached {
			t.Errorf("%v was lost", d.Shape)
		}
	}
}

func TestTrafficIncludesFallbacksButNotOtherProfiles(t *testing.T) {
	st := store.New(filepath.Join(t.TempDir(), "convtune.db"))
	servertest.AddProfile(t, st, profile.Profile{Name: "there", Machine: profile.Machine{CPU: "other"}}, "native", "blocked")
	s := start(t, st)
	s.dispatch(unseen)
	s.dispatch(measured + "&profile=there")
	s.Stop()
	want := map[conv.Shape]uint64{servertest.Shape(t, unseen): 1}
	if got := start(t, st).Traffic(here); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
