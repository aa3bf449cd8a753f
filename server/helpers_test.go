package server_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/server"
)

// service is a running server, and the test that asks it things.
type service struct {
	servertest.Running
	t *testing.T
}

func start(t *testing.T, st *store.Store) service {
	t.Helper()
	return startWith(t, server.Config{Store: st.Path()})
}

func startWith(t *testing.T, config server.Config) service {
	t.Helper()
	return service{servertest.Start(t, config), t}
}

type reply struct {
	request *http.Request
	status  int
	header  http.Header
	body    string
}

// do sends a request such as "GET /model", with headers such as "Name: value".
func (s service) do(line, body string, headers ...string) reply {
	s.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, s.URL+target, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	return s.send(request)
}

func (s service) send(request *http.Request) reply {
	s.t.Helper()
	request.Close = true // a spare connection would hold up the server's stop
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return reply{request, response.StatusCode, response.Header, string(text)}
}

// dispatch asks for a shape, which further parameters may follow.
func (s service) dispatch(query string) resolve.Decision {
	s.t.Helper()
	return decode[resolve.Decision](s.t, s.do("GET /dispatch?shape="+query, ""), http.StatusOK)
}

func decode[T any](t *testing.T, r reply, status int) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.body), &v); err != nil || r.status != status {
		t.Fatalf("%s: got %d %.300s (%v), want JSON with status %d", r.request.URL, r.status, r.body, err, status)
	}
	return v
}

type (
	failure struct{ Error string }
	batch   struct{ Decisions []resolve.Decision }
)

func batchOf(n int, rest string) string {
	return `{"shapes":[` + strings.Repeat(`"`+servertest.Unseen+`",`, n-1) + `"` + servertest.Unseen + `"]` + rest + `}`
}
