package server_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

func TestAServerKeepsItsProfile(t *testing.T) {
	t.Parallel()
	st, lines := store.New(filepath.Join(t.TempDir(), "convtune.db")), make(chan string, 100)
	s := startWith(t, server.Config{Store: st.Path(), Warn: func(text string) { lines <- text }})
	tune := func(name string, m profile.Machine, layout conv.Layout) func(*store.Tx) error {
		return func(tx *store.Tx) error {
			p := profile.Profile{Name: name, Machine: m, Settings: profile.Settings{Layout: layout}, Backends: []profile.Backend{{Name: "blocked"}, {Name: "native"}}}
			if name != "scratch" { // which fits a query for two backends more closely
				p.Backends = append(p.Backends, profile.Backend{Name: "winograd"})
			}
			if _, err := tx.Ensure(p); err != nil {
				return err
			}
			return tx.SetModel(name, servertest.Model(t, p.BackendNames()...), nil)
		}
	}
	for _, step := range []struct {
		change              func(*store.Tx) error
		line, want, forNCHW string
	}{
		{tune("there", machine.Named("Other CPU"), conv.NCHW), "answering from profile there", "there", "there"},
		{tune("real", machine.This(), conv.NHWC), "answering from profile real", "real", "there"},
		{tune("scratch", machine.This(), conv.NCHW), "restart with --profile scratch", "real", "scratch"},
		{tune("third", machine.This(), conv.NCHW), "restart with --profile third", "real", "scratch"},
		{func(tx *store.Tx) error { return tx.Remove("real") }, "answering from profile scratch", "scratch", "scratch"},
	} {
		servertest.Update(t, st, step.change)
		servertest.Eventually(t, step.line, func() bool { return len(lines) > 0 && strings.Contains(<-lines, step.line) })
		for query, want := range map[string]string{"": step.want, "&backends=blocked,native": step.want, "&layout=nchw": step.forNCHW} {
			if got := s.dispatch(unseen + query).Profile; got != want {
				t.Errorf("after %q, %s answers %q, want %s", step.line, got, query, want)
			}
		}
		for _, p := range decode[struct{ Profiles []resolve.Summary }](t, s.do("GET /profiles", ""), http.StatusOK).Profiles {
			if p.Default != (p.Name == step.want) {
				t.Errorf("after %q, %s has default=%t", step.line, p.Name, p.Default)
			}
		}
	}
}

func TestTuningAnOlderProfileAgainChangesNoAnswer(t *testing.T) {
	t.Parallel()
	st, lines := servertest.Store(t), make(chan string, 100)
	servertest.AddProfile(t, st, profile.Profile{Name: "newer", Machine: machine.This()}, "native", "blocked")
	s := startWith(t, server.Config{Store: st.Path(), Warn: func(text string) { lines <- text }})
	servertest.AddProfile(t, st, profile.Profile{Name: here, Machine: machine.This()}, "blocked", "native")
	servertest.Eventually(t, "a line", func() bool { return len(lines) > 0 })
	if line, got := <-lines, s.dispatch(unseen).Profile; got != "newer" || !strings.Contains(line, "though here is newer") {
		t.Errorf("%s answers, after %q", got, line)
	}
}
