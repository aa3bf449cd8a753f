package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/server"
)

func TestEachLimitAndSelectionHasItsOwnDecision(t *testing.T) {
	t.Parallel()
	st := servertest.Store(t)
	servertest.AddConfigurations(t, st, "tiles")
	for _, cached := range []bool{false, true} { // the second server reads what the first has stored
		s := start(t, st)
		for query, want := range map[string]string{
			unseen:                                      "gemm map[mr:8]",
			unseen + "&max_workspace=800":               "gemm map[mr:8]",
			unseen + "&max_workspace=799":               "gemm map[mr:4]",
			unseen + "&max_workspace=0":                 "direct map[]",
			unseen + "&backends=gemm":                   "gemm map[mr:8]",
			unseen + "&backends=gemm:mr=4":              "gemm map[mr:4]",
			unseen + "&backends=gemm&max_workspace=200": "gemm map[mr:2]",
			pinned:                        "gemm map[mr:2]",
			pinned + "&max_workspace=199": "direct map[]",
		} {
			d := s.dispatch(query)
			if got := fmt.Sprint(d.Backend, " ", d.Params); got != want || fmt.Sprint(d.Ranking[0].Backend, " ", d.Ranking[0].Params) != want || d.Cached != cached {
				t.Errorf("%s: got %+v, want %s with cached=%t", query, d, want, cached)
			}
		}
		s.Stop()
	}
	s := start(t, st)
	for rest, want := range map[string]string{`,"max_workspace":0`: "direct", `,"max_workspace":null`: "gemm"} {
		if d := decode[batch](t, s.do("POST /dispatch", batchOf(1, rest)), http.StatusOK).Decisions[0]; d.Backend != want || !d.Cached {
			t.Errorf("%s: got %+v, want %s from the cache", rest, d, want)
		}
	}
	decode[failure](t, s.do("GET /dispatch?backends=gemm&max_workspace=0&shape="+unseen, ""), http.StatusBadRequest)
}

func TestABadLimitIsRefused(t *testing.T) {
	s := start(t, servertest.Store(t))
	for _, value := range []string{"-1", "1.5", "1e3", "true", `"64"`, "9223372036854775808", "[1]"} {
		for _, r := range []reply{s.do("GET /dispatch?shape="+unseen+"&max_workspace="+value, ""), s.do("POST /dispatch", batchOf(1, `,"max_workspace":`+value))} {
			if got := decode[failure](t, r, http.StatusBadRequest).Error; !strings.HasPrefix(got, "max_workspace is") {
				t.Errorf("%s: got %q", value, got)
			}
		}
	}
	decode[failure](t, s.do("GET /dispatch?max_workspace=&shape="+unseen, ""), http.StatusBadRequest)
}

func TestVaryingTheLimitExhaustsNothing(t *testing.T) {
	st := servertest.Store(t)
	s := startWith(t, server.Config{Store: st.Path()}.WithCacheSize(16))
	s.dispatch(unseen)
	s.dispatch(unseen)
	s.do("GET /metrics", "")
	series := strings.Count(s.do("GET /metrics", "").body, "\nconvtune_")
	for limit := range 100 {
		s.dispatch(fmt.Sprint(unseen, "&max_workspace=", limit))
	}
	if !s.dispatch(unseen).Cached || strings.Count(s.do("GET /metrics", "").body, "\nconvtune_") != series {
		t.Error("a frequent decision was evicted, or the metrics have grown")
	}
	s.Stop()
	if served, err := st.LoadServed(); err != nil || len(served) > 16 {
		t.Errorf("the store has %d decisions (%v)", len(served), err)
	}
}
