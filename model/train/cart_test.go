package train_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve starts a server for m, and returns a function that gets a path from it.
func serve(t *testing.T, m *model.Model) func(path string) []byte {
	t.Helper()
	st := store.New(filepath.Join(t.TempDir(), "store.db"))
	check(t, st.Update(func(tx *store.Tx) error {
		settings := profile.Settings{Threads: 1, Layout: conv.NCHW, DType: profile.Float32}
		if _, err := tx.Ensure(profile.Profile{Name: "cart", Settings: settings, Backends: m.Info().Backends}); err != nil {
			return err
		}
		return tx.SetModel("cart", m, nil)
	}))
	s, err := server.New(server.Config{Store: st.Path(), Profile: "cart"})
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	done := make(chan error)
	go func() { done <- s.Serve(t.Context(), listener) }()
	t.Cleanup(func() { check(t, <-done); check(t, s.Close()) })
	return func(path string) []byte {
		reply, err := http.Get("http://" + listener.Addr().String() + path)
		check(t, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		check(t, err)
		return body
	}
}

func TestGolearnTreeIsServedAndExported(t *testing.T) {
	get := serve(t, train.CARTModel(t, train.FormulaSamples(1, 150, train.ByKernel)))
	for _, sample := range train.FormulaSamples(2, 30, train.ByKernel) {
		var decision struct{ Backend, Source string }
		check(t, json.Unmarshal(get("/dispatch?shape="+url.QueryEscape(sample.Shape.String())), &decision))
		if best, _ := sample.Best(); decision.Backend != best.Backend || decision.Source != "model" {
			t.Errorf("%v: got %+v, want %s from the model", sample.Shape, decision, best.Backend)
		}
	}
	code := string(get("/export?format=go"))
	for _, want := range []string{"func Select(", "kh <= 1", "sw <= 1"} {
		if !strings.Contains(code, want) {
			t.Errorf("no %q in:\n%s", want, code)
		}
	}
}
