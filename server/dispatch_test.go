package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

const (
	measured = servertest.Measured
	pinned   = servertest.Pinned
	unseen   = servertest.Unseen
)

func summary(d resolve.Decision) string {
	return fmt.Sprintf("%s %s %s cached=%t", d.Profile, d.Source, d.Backend, d.Cached)
}

func TestDispatch(t *testing.T) {
	s := start(t, servertest.Store(t))
	for _, step := range []struct{ query, want string }{
		{measured, "here measured native cached=false"},
		{pinned, "here pinned native cached=false"},
		{unseen, "here model blocked cached=false"},
		{unseen, "here model blocked cached=true"},
		{unseen, "here model blocked cached=true"},
		{unseen + "&profile=here", "here model blocked cached=true"},
		{"c=8,h=8,w=8,m=24,k=3,p=1", "here model blocked cached=true"},
		{"mb1ic8ih8oc24kh3ph1", "here model blocked cached=true"},
		{url.QueryEscape("[1, 8, 8, 8, 24, 3, 3, 1, 1, 1, 1]"), "here model blocked cached=true"},
	} {
		if d := s.dispatch(step.query); summary(d) != step.want || d.Explain != nil || len(d.Warnings) > 0 {
			t.Errorf("%s: got %+v, want %s", step.query, d, step.want)
		}
	}
	if e := s.dispatch(unseen + "&explain=1").Explain; e == nil || e.Nearest[0].Shape != measured {
		t.Errorf("the explanation is %+v, want the measured neighbour", e)
	}
	if d := s.dispatch(unseen); d.Explain != nil {
		t.Error("an explanation was kept for a request that wants none")
	}
}

func TestBatch(t *testing.T) {
	s := start(t, servertest.Store(t))
	s.do("POST /dispatch", `{"shapes":["`+unseen+`","bad"]}`) // refused, so nothing is served
	body := fmt.Sprintf(`{"shapes":[%q,[%s],%q],"profile":"here","explain":true}`, unseen, measured, unseen)
	var got []string
	for _, d := range decode[batch](t, s.do("POST /dispatch", body), http.StatusOK).Decisions {
		got = append(got, fmt.Sprint(summary(d), " ", d.Explain != nil))
	}
	want := "here model blocked cached=false true; here measured native cached=false true; here model blocked cached=true true"
	if strings.Join(got, "; ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
	if r := s.do("POST /dispatch", `{"shapes":[]}`); strings.TrimSpace(r.body) != `{"decisions":[]}` {
		t.Errorf("an empty batch gives %s", r.body)
	}
	if n := len(decode[batch](t, s.do("POST /dispatch", batchOf(10_000, "")), http.StatusOK).Decisions); n != 10_000 {
		t.Errorf("the largest batch gives %d decisions", n)
	}
}

func TestSettingsSelectAProfile(t *testing.T) {
	st := servertest.Store(t)
	servertest.AddProfile(t, st, profile.Profile{Name: "wide", Machine: machine.This(), Settings: profile.Settings{Threads: 4, Layout: conv.NHWC}}, "native", "blocked")
	servertest.AddProfile(t, st, profile.Profile{Name: "half", Machine: profile.Machine{CPU: "gpu"}, Settings: profile.Settings{DType: "float16"}}, "native", "blocked")
	s := start(t, st)
	for _, tt := range []struct{ query, profile, warning string }{
		{"&layout=nchw", "here", ""},
		{"&threads=4", "wide", ""},
		{"&layout=NHWC&threads=2", "wide", "threads=4, not 2"},
		{"&profile=here&layout=nhwc", "here", "layout=nchw, not nhwc"},
		{"&profile=here", "here", ""},
		{"&dtype=float16", "half", "not on this machine"},
		{"&profile=half", "half", ""},
	} {
		for range 3 { // the third reply is a kept one
			d := s.dispatch(unseen + tt.query)
			warnings := strings.Join(d.Warnings, "\n")
			if d.Profile != tt.profile || !strings.Contains(warnings, tt.warning) || (warnings == "") != (tt.warning == "") {
				t.Errorf("%s: got profile %s and %q, want %s and %q", tt.query, d.Profile, warnings, tt.profile, tt.warning)
			}
		}
	}
	if d := startWith(t, server.Config{Store: st.Path(), Profile: "here"}).dispatch(unseen); d.Profile != "here" {
		t.Errorf("a server for profile here answers from %s", d.Profile)
	}
}

func TestWithoutAStoreTheEmbeddedModelsAnswer(t *testing.T) {
	s := start(t, store.New(filepath.Join(t.TempDir(), "none.db")))
	for i, query := range []string{"", "&layout=nhwc", "", "&layout=nhwc"} {
		if d := s.dispatch(unseen + query); d.Source != resolve.Fallback || len(d.Warnings) == 0 || d.Cached != (i >= 2) {
			t.Errorf("request %d: got %+v", i, d)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	s := start(t, servertest.Store(t))
	get := "GET /dispatch?shape=" + unseen
	for _, tt := range []struct {
		line, body string
		status     int
		want       string
	}{
		{"GET /dispatch", "", 400, "shape is missing"},
		{"GET /dispatch?shape=c=0,h=8,w=8,m=8,k=3", "", 400, "c is 0"},
		{"GET /dispatch?shape=net:resnet50", "", 400, "invalid shape"},
		{"GET /dispatch?shape=openapi.json", "", 400, "invalid shape"},
		{"GET /dispatch?shape=torch:os:getcwd", "", 400, "invalid shape"},
		{"GET /dispatch?shape=%zz", "", 400, "malformed"},
		{get + "&shape=" + measured, "", 400, "given 2 times"},
		{get + "&thread=2", "", 400, `unknown parameter "thread"`},
		{get + "&threads=0", "", 400, "threads"},
		{get + "&layout=chwn", "", 400, "nchw or nhwc"},
		{get + "&explain=maybe", "", 400, "explain"},
		{get + "&backends=", "", 400, "empty name"},
		{get + "&backends=mine", "", 400, "no float32 profile with any of the backends mine"},
		{get + "&cpu=" + strings.Repeat("x", 201), "", 400, "at most 200"},
		{"POST /dispatch", batchOf(1, `,"backends":[]`), 400, "empty name"},
		{"POST /dispatch", batchOf(1, `,"backends":"native"`), 400, "must be a list"},
		{"POST /dispatch", `{"shapes":[{"c=8,h":8,"w":8,"m":8,"k":3}]}`, 400, "one field with one number"},
		{"POST /dispatch", `{"shapes":[{"c":8,"h":8,"w":8,"m":8,"k":3,"oh":8}]}`, 400, "oh is 8, but the other fields make it 6"},
		{"POST /dispatch", `{"shapes":[{"c":8,"h":8,"w":8,"m":8,"kernel":3}]}`, 400, `unknown field "kernel"`},
		{get + "&profile=there", "", 404, "there are here"},
		{get + "&profile=here&dtype=float16", "", 400, "dtype"},
		{get + "&dtype=float16", "", 404, "dtype"},
		{"POST /dispatch", `{"shapes":["` + unseen + `","1,8,8,8,8,3,3,0,1,1,1"]}`, 400, "shapes[1]: invalid shape: sh is 0"},
		{"POST /dispatch", `{"shapes":["` + unseen + `",null]}`, 400, "shapes[1]"},
		{"POST /dispatch", `{"shapes":"x"}`, 400, "unexpected string"},
		{"POST /dispatch", `{"shape":[]}`, 400, `unknown field "shape"`},
		{"POST /dispatch", `{"shapes":[]}}`, 400, "follows"},
		{"POST /dispatch", `{}`, 400, "shapes is missing"},
		{"POST /dispatch", ``, 400, "the body must be like"},
		{"POST /dispatch", batchOf(1, `,"threads":-1`), 400, "threads"},
		{"POST /dispatch", batchOf(10_001, ""), 413, "at most 10000"},
		{"POST /dispatch", batchOf(201, `,"explain":true`), 413, "at most 200"},
		{"GET /export?format=rust", "", 400, "format"},
		{"GET /export?package=a%0Ab", "", 400, "package"},
		{"GET /snapshot?profile=there", "", 404, "no such profile"},
		{"GET /nothing", "", 404, "Not Found"},
		{"DELETE /dispatch", "", 405, "Method Not Allowed"},
	} {
		if got := decode[failure](t, s.do(tt.line, tt.body), tt.status).Error; !strings.Contains(got, tt.want) {
			t.Errorf("%s %.60s: got %q, want %q", tt.line, tt.body, got, tt.want)
		}
	}
}

func TestBodyLimit(t *testing.T) {
	s := start(t, servertest.Store(t))
	const size = 2<<20 + 1
	for _, length := range []int64{size, -1} { // declared, and chunked
		request, err := http.NewRequest(http.MethodPost, s.URL+"/dispatch", io.MultiReader(strings.NewReader(strings.Repeat(" ", size))))
		if err != nil {
			t.Fatal(err)
		}
		request.ContentLength = length
		request.Header.Set("Expect", "100-continue")
		if got := decode[failure](t, s.send(request), 413).Error; !strings.Contains(got, "2097152 bytes") {
			t.Errorf("length %d: got %q", length, got)
		}
	}
}

func TestCallersKeepTheirOwnDecisions(t *testing.T) {
	st := servertest.Store(t)
	servertest.AddProfile(t, st, profile.Profile{Name: "there", Machine: profile.Machine{CPU: "Acme 9000", Arch: "amd64"}}, "native", "blocked")
	s := start(t, st)
	for round := range 2 {
		for query, want := range map[string]string{
			"": "here model blocked", "&backends=native": "here model native",
			"&cpu=Acme+9000": "there model native", "&cpu=Acme+8000&backends=blocked,mine": "there fallback blocked",
		} {
			if got := summary(s.dispatch(unseen + query)); got != fmt.Sprint(want, " cached=", round == 1) {
				t.Errorf("round %d, %q: got %s, want %s", round, query, got, want)
			}
		}
	}
	d := decode[batch](t, s.do("POST /dispatch", batchOf(1, `,"cpu":"Acme 8000","backends":["mine","blocked"]`)), http.StatusOK).Decisions[0]
	if got := summary(d); got != "there fallback blocked cached=true" {
		t.Errorf("in a body: got %s", got)
	}
}

func TestAPartialBatch(t *testing.T) {
	s := start(t, store.New(filepath.Join(t.TempDir(), "none.db")))
	body := `{"shapes":["c=8,h=8,w=8,m=8,k=1","` + unseen + `","<bad>",7],"backends":["winograd"],"partial":true}`
	got := decode[struct{ Decisions []map[string]any }](t, s.do("POST /dispatch", body), http.StatusOK).Decisions
	for i, want := range [][2]string{{"1,8,8,8,8,1,1,1,1,0,0,1", "no backend"}, {unseen}, {"<bad>", "invalid shape"}, {"7", "invalid shape"}} {
		cause, failed := got[i]["error"].(string)
		if got[i]["shape"] != want[0] || !strings.Contains(cause, want[1]) || failed != (len(got[i]) == 2) || failed == (got[i]["backend"] == "winograd") {
			t.Errorf("shape %d: got %v, want %q", i, got[i], want)
		}
	}
}

func TestAShapeMayBeAnObject(t *testing.T) {
	shape := servertest.Shape(t, "c=8,h=8,w=8,m=8,k=3,s=2,pb=1,transposed=1")
	body := fmt.Sprintf(`{"shapes":[%s,{"c":8,"h":8,"w":8,"m":8,"k":3,"s":2,"pb":1,"transposed":true}]}`, testutil.Must(json.Marshal(protocol.FromShape(shape))))
	got := decode[batch](t, start(t, servertest.Store(t)).do("POST /dispatch", body), http.StatusOK).Decisions
	if got[0].Shape.String() != shape.String() || got[1].Shape.String() != shape.String() {
		t.Errorf("got %v and %v, want %v", got[0].Shape, got[1].Shape, shape)
	}
}

func TestASlowOrAbsentClient(t *testing.T) {
	s := start(t, servertest.Store(t))
	left, leave := context.WithCancel(t.Context())
	leave()
	for want, request := range map[int]*http.Request{
		408: httptest.NewRequest(http.MethodPost, "/dispatch", iotest.ErrReader(os.ErrDeadlineExceeded)),
		499: httptest.NewRequestWithContext(left, http.MethodPost, "/dispatch", strings.NewReader(batchOf(200, `,"explain":true`))),
	} {
		got := httptest.NewRecorder()
		if s.ServeHTTP(got, request); got.Code != want || len(s.Traffic(here)) > 0 {
			t.Errorf("got %d %.200s, want %d and nothing served", got.Code, got.Body, want)
		}
	}
}
