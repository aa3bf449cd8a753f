package server_test

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

func TestETags(t *testing.T) {
	t.Parallel()
	st := servertest.Store(t)
	s := start(t, st)
	tags := map[string]string{}
	for _, line := range []string{"GET /model", "GET /export?format=go", "GET /export?format=c", "GET /snapshot"} {
		tags[line] = s.do(line, "").header.Get("ETag")
		if r := s.do(line, "", `If-None-Match: "other", W/`+tags[line]); r.status != http.StatusNotModified || r.body != "" {
			t.Errorf("%s with its own tag: status %d", line, r.status)
		}
	}
	next := servertest.Model(t, "native", "blocked")
	servertest.Update(t, st, func(tx *store.Tx) error { return tx.SetModel(here, next, nil) })
	for line, tag := range tags {
		servertest.Eventually(t, "a new "+line, func() bool { return s.do(line, "", "If-None-Match: "+tag).status == http.StatusOK })
	}
	if m, err := model.Parse([]byte(s.do("GET /model", "").body)); err != nil || m.Version() != next.Version() {
		t.Errorf("/model is not the new model: %v", err)
	}
}

func TestExport(t *testing.T) {
	r := start(t, servertest.Store(t)).do("GET /export?format=go&package=pick&threads=2", "")
	if !strings.Contains(r.body, "package pick") || !strings.Contains(r.header.Get("Convtune-Warning"), "threads=1, not 2") {
		t.Errorf("got %v\n%.300s", r.header, r.body)
	}
}

func TestExportCarriesPins(t *testing.T) {
	st := servertest.Store(t)
	servertest.AddConfigurations(t, st, "tiles")
	s := start(t, st)
	if code := s.do("GET /export?profile=tiles", "").body; !strings.Contains(code, "}: GemmMr2,") || !strings.Contains(code, "Warning:  busy") {
		t.Errorf("want the pin to gemm:mr=2 and the profile's doubt in\n%s", code)
	}
	for line, want := range map[string]string{"GET /export?profile=tiles&backends=direct": "ignoring the pin", "GET /model?profile=tiles": "cannot hold pins"} {
		if r := s.do(line, ""); !strings.Contains(r.header.Get("Convtune-Warning"), want) || strings.Contains(r.body, "mr=2") {
			t.Errorf("%s: got %v, want %q and no pin", line, r.header, want)
		}
	}
}

func TestMetrics(t *testing.T) {
	s := start(t, servertest.Store(t))
	for range 3 {
		s.dispatch(unseen)
	}
	s.do("GET /dispatch", "")
	s.do("GET /made-up", "")
	text := s.do("GET /metrics", "").body
	for _, want := range []string{
		`convtune_decisions_total{cached="false",profile="here",source="model"} 1`,
		`convtune_decisions_total{cached="true",profile="here",source="model"} 2`,
		`convtune_decisions_total{cached="false",profile="here",source="fallback"} 0`,
		`convtune_decisions_total{cached="true",profile="embedded",source="fallback"} 0`,
		`convtune_store_errors_total{operation="read"} 0`,
		`convtune_store_errors_total{operation="write"} 0`,
		`convtune_request_duration_seconds_count{code="400",route="/dispatch"} 1`,
		`convtune_request_duration_seconds_count{code="404",route="other"} 1`,
		`convtune_cache_entries 1`,
		`profile="here"} 1`,
	} {
		if !strings.Contains(text, want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
}

func TestPage(t *testing.T) {
	s := start(t, servertest.Store(t))
	for _, tt := range []struct {
		shape  string
		status int
		want   string
	}{
		{"", 200, "<form"},
		{pinned, 200, "pinned"},
		{"<b>bold</b>", 400, "&lt;b&gt;bold"},
	} {
		r := s.do("GET /?shape="+url.QueryEscape(tt.shape), "")
		if r.status != tt.status || !strings.Contains(r.body, tt.want) || strings.Contains(r.body, "<b>bold") {
			t.Errorf("%q: status %d, want %d and a page with %s", tt.shape, r.status, tt.status, tt.want)
		}
	}
}

func TestThePagesFormLimitsTheWorkspace(t *testing.T) {
	st := servertest.Store(t)
	servertest.AddConfigurations(t, st, "tiles")
	s := start(t, st)
	for limit, want := range map[string]string{"": "gemm:mr=8", "799": "gemm:mr=4", "0": "direct"} {
		if page := s.do("GET /?shape="+unseen+"&max_workspace="+limit, "").body; !strings.Contains(page, want+"</span></b>") || !strings.Contains(page, "So the tree picks "+want) {
			t.Errorf("within %q bytes, the page does not answer %s", limit, want)
		}
	}
}

func TestOpenAPIDescribesTheReplies(t *testing.T) {
	st := servertest.Store(t)
	servertest.Update(t, st, func(tx *store.Tx) error { return tx.SetModel(here, resolve.EmbeddedModel(0), nil) }) // has tests and times
	servertest.AddConfigurations(t, st, "tiles")
	s := start(t, st)
	// Clients must allow for new fields, but the document should have all of today's.
	strict := strings.ReplaceAll(s.do("GET /openapi.json", "").body, `"type": "object",`, `"type": "object", "additionalProperties": false,`)
	doc, err := openapi3.NewLoader().LoadFromData([]byte(strict))
	if err != nil {
		t.Fatal(err)
	}
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	tried := map[string]bool{}
	for _, r := range []reply{
		s.do("GET /dispatch?explain=1&max_workspace=800&shape="+measured, ""), s.do("GET /dispatch?shape="+pinned+"&threads=2", ""),
		s.do("GET /dispatch?shape="+unseen+"&explain=1&profile=here", ""), s.do("GET /dispatch?shape=x", ""),
		s.do("POST /dispatch", batchOf(2, "")), s.do("POST /dispatch", "["),
		s.do("POST /dispatch", `{"shapes":["x","`+unseen+`"],"partial":true}`),
		s.do("GET /model", ""), s.do("GET /model", "", "If-None-Match: *"), s.do("GET /model?profile=there", ""),
		s.do("GET /export?format=python", ""), s.do("GET /snapshot", ""), s.do("GET /profiles", ""),
		s.do("GET /healthz", ""), s.do("GET /metrics", ""), s.do("GET /openapi.json", ""),
		s.do("GET /", ""), s.do("GET /?shape=x", ""),
	} {
		path := r.request.URL.Path
		tried[path] = true
		route := &routers.Route{Spec: doc, Operation: doc.Paths.Value(path).GetOperation(r.request.Method)}
		if err := openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r.request, Route: route},
			Status:                 r.status, Header: r.header, Body: io.NopCloser(strings.NewReader(r.body)),
			Options: &openapi3filter.Options{IncludeResponseStatus: true},
		}); err != nil {
			t.Errorf("%s %s: %v", r.request.Method, r.request.URL, err)
		}
	}
	if len(tried) != doc.Paths.Len() {
		t.Errorf("tried %d of the document's %d paths", len(tried), doc.Paths.Len())
	}
}

func TestAProfileWithoutAModelExportsItsFallback(t *testing.T) {
	st := servertest.Store(t)
	servertest.Update(t, st, func(tx *store.Tx) error {
		backends := []profile.Backend{{Name: "blocked"}, {Name: "native"}}
		_, errBare := tx.Ensure(profile.Profile{Name: "bare", Backends: backends})
		_, errHalf := tx.Ensure(profile.Profile{Name: "half", Backends: backends, Settings: profile.Settings{DType: "float16"}})
		_, errMine := tx.Ensure(profile.Profile{Name: "mine", Backends: []profile.Backend{{Name: "mine"}}})
		return errors.Join(errBare, errHalf, errMine)
	})
	s := start(t, st)
	for _, path := range []string{"/model", "/export"} {
		r := s.do("GET "+path+"?profile=bare", "")
		if r.status != http.StatusOK || !strings.Contains(r.header.Get("Convtune-Warning"), "this one is from here") {
			t.Errorf("%s: got %d %v", path, r.status, r.header)
		}
		if got := decode[failure](t, s.do("GET "+path+"?profile=half", ""), http.StatusNotFound).Error; !strings.Contains(got, "has no model") {
			t.Errorf("%s: got %q", path, got)
		}
		_, want, _ := strings.Cut(decode[failure](t, s.do("GET /dispatch?profile=mine&shape="+unseen, ""), http.StatusBadRequest).Error, ": ")
		if got := decode[failure](t, s.do("GET "+path+"?profile=mine", ""), http.StatusBadRequest).Error; !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestTheModelRanksOnlyTheCallersBackends(t *testing.T) {
	s := start(t, store.New(t.TempDir()+"/none.db"))
	const backends = "backends=native,winograd2"
	m, err := model.Parse([]byte(s.do("GET /model?"+backends, "").body))
	if err != nil || len(m.Info().Backends) != 2 {
		t.Fatalf("got %+v, %v", m, err)
	}
	for _, shape := range []string{unseen, "c=256,h=28,w=28,m=256,k=3", "c=8,h=8,w=8,m=8,k=1"} {
		if got, want := m.Select(servertest.Shape(t, shape)), s.dispatch(shape+"&"+backends).Backend; got != want {
			t.Errorf("%s: the model picks %s, and the server %s", shape, got, want)
		}
	}
	if code := s.do("GET /export?"+backends, "").body; !strings.Contains(code, `"winograd2"`) || strings.Contains(code, "blocked") {
		t.Errorf("the export is\n%.600s", code)
	}
}

func TestOnlyAClientThatAsksGetsADelta(t *testing.T) {
	t.Parallel()
	st := servertest.Store(t)
	first := start(t, st)
	released := "If-None-Match: " + first.do("GET /snapshot", "").header.Get("ETag")
	known := "If-None-Match: " + first.do("GET /snapshot", "", "A-IM: convtune-delta").header.Get("ETag")
	first.Stop()
	servertest.Update(t, st, func(tx *store.Tx) error { return tx.Pin(here, servertest.Shape(t, unseen), "native") })
	s := start(t, st)
	if r := s.do("GET /snapshot", "", known, "A-IM: convtune-delta"); r.status != http.StatusIMUsed || !strings.Contains(r.body, unseen) || strings.Contains(r.body, measured) {
		t.Errorf("the delta is %d %s", r.status, r.body)
	}
	for _, r := range []reply{s.do("GET /snapshot", "", released), s.do("GET /snapshot?profile=here", "", known, "A-IM: convtune-delta")} {
		if r.status != http.StatusOK || !strings.Contains(r.body, unseen) || !strings.Contains(r.body, measured) {
			t.Errorf("%s: got %d %s, want the whole", r.request.URL, r.status, r.body)
		}
	}
}

func TestPageErrorsAreForPeople(t *testing.T) {
	s := start(t, servertest.Store(t))
	for query, status := range map[string]int{"profile=nope": 404, "stray=1": 400} {
		if r := s.do("GET /?"+query, ""); r.status != status || !strings.Contains(r.body, `href="?profile=`+here) {
			t.Errorf("%s: status %d, want %d and a page that lists the profiles:\n%.300s", query, r.status, status, r.body)
		}
	}
	locked := startWith(t, server.Config{Store: servertest.Store(t).Path(), Token: "sesame"})
	if r := locked.do("GET /", ""); r.status != 401 || !strings.Contains(r.body, "as the password") || strings.Contains(r.body, "?profile=") {
		t.Errorf("without the token: status %d, want 401 and a page that says how to give it, but names no profile", r.status)
	}
}

func TestAQueryChoosesItsWorkload(t *testing.T) {
	st := servertest.Store(t)
	servertest.AddProfile(t, st, profile.Profile{Name: "back", Settings: profile.Settings{Pass: "backward-data"}}, "native", "blocked")
	servertest.AddProfile(t, st, profile.Profile{Name: "gpu", Settings: profile.Settings{Device: "cuda"}}, "native", "blocked")
	s := startWith(t, server.Config{Store: st.Path(), Profile: "back"})
	for query, want := range map[string]string{"pass=backward-data": "back", "pass=forward": here, "device=cuda:1": "gpu"} {
		if got := s.dispatch(unseen + "&" + query).Profile; got != want {
			t.Errorf("%s is answered by %s, want %s", query, got, want)
		}
	}
	if d := decode[batch](t, s.do("POST /dispatch", batchOf(1, `,"pass":"forward","device":"cuda"`)), http.StatusOK).Decisions[0]; d.Profile != "gpu" {
		t.Errorf("a batch is answered by %s", d.Profile)
	}
	decode[failure](t, s.do("GET /model?pass=backward-weights", ""), http.StatusNotFound)
}
