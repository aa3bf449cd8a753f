package convtune_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

func newClient(t *testing.T, config convtune.ClientConfig) *convtune.Client {
	t.Helper()
	c, err := convtune.NewClient(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func decide(t *testing.T, c *convtune.Client, shape string, options ...convtune.Option) string {
	t.Helper()
	d, err := c.Decide(servertest.Shape(t, shape), options...)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(d.Profile, " ", d.Source, " ", d.Backend)
}

func TestClientDecidesWithTheServerDown(t *testing.T) {
	s := servertest.Start(t, server.Config{Store: servertest.Store(t).Path(), Token: "sesame"})
	c := newClient(t, convtune.ClientConfig{URL: s.URL + "/", Token: "sesame", Refresh: 10 * time.Millisecond})
	s.Stop()
	servertest.Eventually(t, "a failed refresh", func() bool { return c.Err() != nil })
	for shape, want := range map[string]string{
		servertest.Measured: "here measured native", servertest.Pinned: "here pinned native", servertest.Unseen: "here model blocked",
	} {
		if got := decide(t, c, shape); got != want {
			t.Errorf("%s: got %s, want %s", shape, got, want)
		}
		if layer, err := zeroConv(t, shape, convtune.WithClient(c)); err != nil || !strings.HasSuffix(want, layer.Backend()) {
			t.Errorf("%s: NewConv gives %+v, %v; want %s", shape, layer, err, want)
		}
	}
}

func TestClientGivesNoTimeForABackendThatWasCutShort(t *testing.T) {
	st, s := servertest.Store(t), servertest.Shape(t, servertest.Unseen)
	sample := servertest.Sample(s, 50, 10)
	sample.Measurements[0].Status = profile.LowerBound
	servertest.Update(t, st, func(tx *store.Tx) error { return tx.Add(servertest.Profile, sample) })
	d, err := newClient(t, convtune.ClientConfig{URL: servertest.Start(t, server.Config{Store: st.Path()}).URL}).Decide(s)
	if want := []model.Choice{{Backend: "native", TimeUS: 10}, {Backend: "blocked"}}; err != nil || !slices.Equal(d.Ranking, want) {
		t.Errorf("got %v, %v; want %v", d.Ranking, err, want)
	}
}

// flakyLink passes on replies whole, truncated, or as a proxy's error.
type flakyLink struct {
	fault     atomic.Value
	unchanged atomic.Int32
}

func (l *flakyLink) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	text := string(body)
	switch {
	case l.fault.Load() == "gateway":
		reply.StatusCode, reply.Status, text = http.StatusBadGateway, "502 Bad Gateway", "<html>"
	case reply.StatusCode == http.StatusNotModified:
		l.unchanged.Add(1)
	case l.fault.Load() == "cut":
		text = text[:len(text)-10]
	}
	reply.Body = io.NopCloser(strings.NewReader(text))
	return reply, err
}

func TestClientRefreshes(t *testing.T) {
	st := servertest.Store(t)
	s := servertest.Start(t, server.Config{Store: st.Path()})
	link := &flakyLink{}
	link.fault.Store("gateway")
	c := newClient(t, convtune.ClientConfig{URL: s.URL, Profile: servertest.Profile, Refresh: 10 * time.Millisecond, HTTPClient: &http.Client{Transport: link}})
	d, err := c.Decide(servertest.Shape(t, servertest.Unseen))
	if err != nil || d.Source != "fallback" || !strings.Contains(fmt.Sprint(d.Warnings), "502") {
		t.Errorf("before the server is up: got %+v, %v", d, err)
	}

	link.fault.Store("")
	servertest.Eventually(t, "a 304", func() bool { return link.unchanged.Load() > 0 })

	link.fault.Store("cut")
	servertest.Update(t, st, func(tx *store.Tx) error {
		return tx.Pin(servertest.Profile, servertest.Shape(t, servertest.Unseen), "native")
	})
	servertest.Eventually(t, "a refused snapshot", func() bool { return c.Err() != nil })
	if got := decide(t, c, servertest.Measured); got != "here measured native" {
		t.Errorf("after half a snapshot: got %s", got)
	}

	link.fault.Store("")
	servertest.Eventually(t, "the pin", func() bool { return decide(t, c, servertest.Unseen) == "here pinned native" })
	if err := c.Err(); err != nil {
		t.Error(err)
	}
}

func TestClientSelectsAProfile(t *testing.T) {
	st := servertest.Store(t)
	servertest.AddProfile(t, st, profile.Profile{Name: "last", Machine: machine.This(), Settings: profile.Settings{Layout: conv.NHWC}}, "native", "blocked")
	c := newClient(t, convtune.ClientConfig{URL: servertest.Start(t, server.Config{Store: st.Path()}).URL})
	for layout, want := range map[conv.Layout]string{conv.NCHW: "blocked", conv.NHWC: "native"} {
		if layer, err := zeroConv(t, servertest.Unseen, convtune.WithClient(c), convtune.WithLayout(layout)); err != nil || layer.Backend() != want {
			t.Errorf("%v: got %+v, %v; want %s", layout, layer, err, want)
		}
	}
	if got := decide(t, c, servertest.Unseen); got != "last model native" {
		t.Errorf("with no options: got %s", got)
	}
	c = newClient(t, convtune.ClientConfig{URL: servertest.Start(t, server.Config{Store: st.Path(), Profile: servertest.Profile}).URL})
	if got := decide(t, c, servertest.Measured); got != "here measured native" {
		t.Errorf("from a server with a profile: got %s", got)
	}
}

func TestNewConvTakesNoOtherDTypesProfile(t *testing.T) {
	st := store.New(filepath.Join(t.TempDir(), "convtune.db"))
	servertest.AddProfile(t, st, profile.Profile{Name: "half", Settings: profile.Settings{DType: "float16"}}, "cudnn")
	url := servertest.Start(t, server.Config{Store: st.Path()}).URL
	if _, err := zeroConv(t, servertest.Unseen, convtune.WithClient(newClient(t, convtune.ClientConfig{URL: url}))); err != nil {
		t.Errorf("the embedded model should answer: %v", err)
	}
	named := newClient(t, convtune.ClientConfig{URL: url, Profile: "half"})
	if _, err := zeroConv(t, servertest.Unseen, convtune.WithClient(named)); err == nil || !strings.Contains(err.Error(), "dtype float16") {
		t.Errorf("by name: got %v, want an error about the dtype", err)
	}
}

func TestNewConvKeepsToTheBuiltInProfile(t *testing.T) {
	st := servertest.Store(t)
	servertest.Update(t, st, func(tx *store.Tx) error {
		_, err := tx.Ensure(profile.Profile{Name: "torch", Machine: machine.This(), Backends: []profile.Backend{{Name: "torch.native"}}})
		return errors.Join(err, tx.SetModel("torch", servertest.Model(t, "torch.native"), nil))
	})
	for _, served := range []string{"", "torch"} {
		c := newClient(t, convtune.ClientConfig{URL: servertest.Start(t, server.Config{Store: st.Path(), Profile: served}).URL})
		if layer, err := zeroConv(t, servertest.Pinned, convtune.WithClient(c)); err != nil || layer.Backend() != "native" {
			t.Errorf("serving %q: got %+v, %v", served, layer, err)
		}
		if got := decide(t, c, servertest.Measured, convtune.WithAvailableBackends("builtin")); got != "here measured native" {
			t.Errorf("serving %q: got %s", served, got)
		}
		if got := decide(t, c, servertest.Unseen) + ", " + decide(t, c, servertest.Unseen, convtune.WithAvailableBackends("native")); got != "torch model torch.native, here model native" {
			t.Errorf("serving %q: got %s", served, got)
		}
	}
}

func TestNewConvTakesOnlyAvailableBackends(t *testing.T) {
	if layer, err := zeroConv(t, servertest.Unseen, convtune.WithAvailableBackends("mine", "winograd6")); err != nil || layer.Backend() != "winograd6" {
		t.Errorf("got %+v, %v", layer, err)
	}
	for want, names := range map[string][]string{"is built in": {"mine"}, "empty": nil, "no built-in backend that supports": {"depthwise"}} {
		if _, err := zeroConv(t, servertest.Unseen, convtune.WithAvailableBackends(names...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", names, err, want)
		}
	}
}

func TestClientMistakesAreErrors(t *testing.T) {
	url := servertest.Start(t, server.Config{Store: servertest.Store(t).Path(), Token: "sesame"}).URL
	for want, config := range map[string]convtune.ClientConfig{
		"URL must be":     {URL: strings.TrimPrefix(url, "http://")},
		"token":           {URL: url, Token: "barley"},
		"no such profile": {URL: url, Token: "sesame", Profile: "there"},
		"Refresh":         {URL: url, Refresh: -1},
	} {
		if _, err := convtune.NewClient(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", config, err, want)
		}
	}
}

func TestClientsAndOtherWorkloads(t *testing.T) {
	st := servertest.Store(t)
	servertest.AddProfile(t, st, profile.Profile{Name: "back", Machine: machine.This(), Settings: profile.Settings{Pass: "backward-data"}}, "native", "blocked")
	s := servertest.Start(t, server.Config{Store: st.Path()})
	c := newClient(t, convtune.ClientConfig{URL: s.URL})
	if got := decide(t, c, servertest.Unseen) + ", " + decide(t, c, servertest.Unseen, convtune.WithPass("backward-data")); got != "here model blocked, back model native" {
		t.Errorf("got %s", got)
	}
	for _, option := range []convtune.Option{convtune.WithPass("backward-weights"), convtune.WithDType("float16"), convtune.WithDevice("cuda")} {
		_, errDecide := c.Decide(servertest.Shape(t, servertest.Unseen), option)
		if _, errConv := zeroConv(t, servertest.Unseen, option); errDecide == nil || errConv == nil {
			t.Errorf("a workload that nothing computes gives %v and %v", errDecide, errConv)
		}
	}
	backward := testutil.Must(model.New(model.Spec{
		Info:  model.Info{Settings: profile.Settings{Pass: "backward-data"}, Backends: []profile.Backend{{Name: "native"}}},
		Nodes: []model.Node{{Ranking: []string{"native"}}},
	}))
	for _, option := range []convtune.Option{convtune.WithModel(backward), convtune.WithClient(newClient(t, convtune.ClientConfig{URL: s.URL, Profile: "back"}))} {
		if _, err := zeroConv(t, servertest.Unseen, option); err == nil || !strings.Contains(err.Error(), "is for pass backward-data") {
			t.Errorf("NewConv by a backward profile: %v", err)
		}
	}
}

func TestClientKeepsTheServersProfileAndFollowsConfigurations(t *testing.T) {
	st := servertest.Store(t)
	url := servertest.Start(t, server.Config{Store: st.Path(), Warn: func(string) {}}).URL
	c := newClient(t, convtune.ClientConfig{URL: url, Refresh: 10 * time.Millisecond})
	servertest.AddConfigurations(t, st, "tiles")
	own := convtune.WithAvailableBackends("gemm", "direct")
	servertest.Eventually(t, "the new profile", func() bool { _, err := c.Decide(servertest.Shape(t, servertest.Unseen), own); return err == nil })
	for _, client := range []*convtune.Client{c, newClient(t, convtune.ClientConfig{URL: url})} {
		if got := decide(t, client, servertest.Pinned); got != "here pinned native" {
			t.Errorf("got %s", got)
		}
	}
	for limit, want := range map[int64]string{800: "gemm map[mr:8] gemm:mr=8", 300: "gemm map[mr:2] gemm:mr=2", 299: "direct map[] direct"} {
		d, err := c.Decide(servertest.Shape(t, servertest.Measured), own, convtune.WithMaxWorkspace(limit))
		if err != nil || fmt.Sprint(d.Backend, " ", d.Params, " ", d.Ranking[0].Backend) != want {
			t.Errorf("within %d bytes: got %+v, %v; want %s", limit, d, err, want)
		}
	}
}
