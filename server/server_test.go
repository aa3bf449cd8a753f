package server_test

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

const here = servertest.Profile

func TestAnswersFollowTheStore(t *testing.T) {
	t.Parallel()
	st := servertest.Store(t)
	s, shape := start(t, st), servertest.Shape(t, unseen)
	for _, step := range []struct {
		change func(*store.Tx) error
		want   string
	}{
		{func(tx *store.Tx) error { return tx.SetModel(here, servertest.Model(t, "native", "blocked"), nil) }, "here model native"},
		{func(tx *store.Tx) error { return tx.Add(here, servertest.Sample(shape, 1, 2)) }, "here measured blocked"},
		{func(tx *store.Tx) error { return tx.Pin(here, shape, "native") }, "here pinned native"},
		{func(tx *store.Tx) error { return tx.Unpin(here, shape) }, "here measured blocked"},
		{func(tx *store.Tx) error { return tx.Remove(here) }, "embedded fallback"},
	} {
		s.dispatch(unseen)
		s.dispatch(unseen)
		servertest.Update(t, st, step.change)
		var d resolve.Decision
		servertest.Eventually(t, step.want, func() bool { d = s.dispatch(unseen); return strings.HasPrefix(summary(d), step.want) })
		if d.Cached || !s.dispatch(unseen).Cached {
			t.Errorf("%s should be cached the second time, and not the first", step.want)
		}
	}
}

func TestAStoreThatFailsDoesNotStopTheAnswers(t *testing.T) {
	t.Parallel()
	st := servertest.Store(t)
	warnings := make(chan string, 100)
	s := startWith(t, server.Config{Store: st.Path(), Warn: func(text string) { warnings <- text }})
	good, bad := st.Path()+".good", st.Path()+".bad"
	rubbish := bytes.Repeat([]byte("rubbish "), 4096)
	if err := errors.Join(os.Link(st.Path(), good), os.WriteFile(bad, rubbish, 0o600), os.Rename(bad, st.Path())); err != nil {
		t.Fatal(err)
	}
	s.dispatch(measured)
	servertest.Eventually(t, "both warnings", func() bool { return len(warnings) == 2 })
	if got := summary(s.dispatch(measured)); got != "here measured native cached=true" {
		t.Errorf("got %s", got)
	}
	if now, _ := os.ReadFile(st.Path()); !bytes.Equal(now, rubbish) {
		t.Error("the foreign file was written to")
	}
	if _, err := server.New(server.Config{Store: st.Path()}); !errors.Is(err, store.ErrForeign) {
		t.Errorf("starting on a foreign file gives %v", err)
	}

	if err := os.Rename(good, st.Path()); err != nil {
		t.Fatal(err)
	}
	s.Stop()
	if !start(t, st).dispatch(measured).Cached || len(warnings) != 2 {
		t.Errorf("the decision should be saved once the store is back, after 2 warnings and not %d", len(warnings))
	}
}

func TestAServerStartsWithoutItsDamagedCache(t *testing.T) {
	t.Parallel()
	st := servertest.Store(t)
	damaged := bytes.ReplaceAll(testutil.Must(os.ReadFile(st.Path())), []byte("served"), []byte("severd"))
	if err := os.WriteFile(st.Path(), damaged, 0o600); err != nil {
		t.Fatal(err)
	}
	warnings := make(chan string, 100)
	s := startWith(t, server.Config{Store: st.Path(), Warn: func(text string) { warnings <- text }})
	if len(warnings) == 0 || !strings.Contains(<-warnings, "without the served decisions") {
		t.Error("there is no warning")
	}
	if body := s.do("GET /profiles", "").body; !strings.Contains(body, `"here"`) {
		t.Errorf("the profiles are %s", body)
	}
}

func TestAStoreThatVanishesDoesNotStopTheAnswers(t *testing.T) {
	t.Parallel()
	st := servertest.Store(t)
	warnings := make(chan string, 100)
	s := startWith(t, server.Config{Store: st.Path(), Warn: func(text string) { warnings <- text }})
	known := "If-None-Match: " + s.do("GET /snapshot", "").header.Get("ETag")
	if err := os.Rename(st.Path(), st.Path()+".moved"); err != nil {
		t.Fatal(err)
	}
	s.dispatch(unseen)
	servertest.Eventually(t, "both warnings", func() bool { return len(warnings) == 2 })
	if text := <-warnings; !strings.Contains(text, "deleted or moved") || strings.Contains(s.do("GET /metrics", "").body, `{operation="read"} 0`) {
		t.Errorf("the warning is %q, or the metric is 0", text)
	}
	if got := summary(s.dispatch(pinned)); got != "here pinned native cached=false" || s.do("GET /snapshot", "", known).status != http.StatusNotModified {
		t.Errorf("got %s, or clients are sent another copy", got)
	}
	if err := os.Link(st.Path()+".moved", st.Path()); err != nil { // fails if the server has made a new one
		t.Fatal(err)
	}
}

func TestAProfileThatLeavesTheStoreIsAWarning(t *testing.T) {
	t.Parallel()
	st, other := servertest.Store(t), store.New(filepath.Join(t.TempDir(), "other.db"))
	servertest.AddProfile(t, other, profile.Profile{Name: "other"}, "native")
	warnings := make(chan string, 100)
	startWith(t, server.Config{Store: st.Path(), Warn: func(text string) { warnings <- text }})
	if err := os.Rename(other.Path(), st.Path()); err != nil {
		t.Fatal(err)
	}
	servertest.Eventually(t, "a warning", func() bool { return len(warnings) > 0 })
	if text := <-warnings; !strings.Contains(text, "profile here has left") {
		t.Errorf("the warning is %q", text)
	}
}

func TestToken(t *testing.T) {
	s := startWith(t, server.Config{Store: servertest.Store(t).Path(), Token: "sesame"})
	for _, path := range []string{"/dispatch", "/model", "/export", "/snapshot", "/profiles", "/metrics", "/openapi.json"} {
		decode[failure](t, s.do("GET "+path, ""), http.StatusUnauthorized)
	}
	for given, want := range map[string]int{
		"Bearer sesame": 200, "bearer sesame": 200, "Basic OnNlc2FtZQ==": 200,
		"Bearer sesam": 401, "Bearer ": 401, "sesame": 401, "Token sesame": 401, "Basic c2VzYW1lOg==": 401,
	} {
		if got := s.do("GET /model", "", "Authorization: "+given).status; got != want {
			t.Errorf("%q: status %d, want %d", given, got, want)
		}
	}
	if got := s.do("GET /healthz", "").status; got != http.StatusOK {
		t.Errorf("/healthz without a token: status %d", got)
	}
}

func TestMountedBelowAPath(t *testing.T) {
	for _, prefix := range []string{"/tools/convtune", "/tools/convtune/"} {
		st := servertest.Store(t)
		handler := testutil.Must(server.New(server.Config{Store: st.Path()}))
		mux := http.NewServeMux()
		mux.Handle("/tools/convtune/", http.StripPrefix(prefix, handler))
		host := httptest.NewServer(mux)
		s := service{servertest.Running{URL: host.URL + "/tools/convtune"}, t}

		servertest.Update(t, st, func(tx *store.Tx) error { return tx.Pin(here, servertest.Shape(t, unseen), "native") })
		servertest.Eventually(t, "the pin", func() bool { return s.dispatch(unseen).Source == resolve.Pinned })
		page := s.do("GET /?shape="+unseen, "")
		if page.status != http.StatusOK || !strings.Contains(page.body, "<form") {
			t.Errorf("%s: the page has status %d, or no form", prefix, page.status)
		}
		if link := regexp.MustCompile(`(href|src|action)="/[^"]*`).FindString(page.body); link != "" {
			t.Errorf("%s leads out of the prefix", link)
		}
		host.Close()
		if err := errors.Join(handler.Close(), handler.Close()); err != nil {
			t.Fatal(err)
		}
		if !start(t, st).dispatch(unseen).Cached {
			t.Errorf("%s: Close did not save the decision", prefix)
		}
	}
}

func TestNewNeedsAStore(t *testing.T) {
	if _, err := server.New(server.Config{}); err == nil || !strings.Contains(err.Error(), "Config.Store") {
		t.Errorf("got %v", err)
	}
}

func TestAPanicCostsOneRequest(t *testing.T) {
	var warnings []string
	s := testutil.Must(server.New(server.Config{Store: servertest.Store(t).Path(), Warn: func(text string) { warnings = append(warnings, text) }}))
	defer s.Close()
	s.AddRoute("/bug", func(echo.Context) error { panic("the cause") })
	got := httptest.NewRecorder()
	s.ServeHTTP(got, httptest.NewRequest(http.MethodGet, "/bug", nil))
	if got.Code != http.StatusInternalServerError || got.Body.String() != `{"error":"Internal Server Error"}`+"\n" {
		t.Errorf("got %d %s", got.Code, got.Body)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "/bug: the cause") {
		t.Errorf("the warnings are %q", warnings)
	}
}
