package store

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

func TestImpliedRefusalsOutlastImportsMergesAndCompaction(t *testing.T) {
	table := func(names ...string) (p profile.Profile) {
		for _, name := range names {
			p.Backends = append(p.Backends, profile.Backend{Name: name, Inferred: true})
		}
		p.Name, p.Settings = "p", profile.Settings{Threads: 1, DType: profile.Float32}
		return p
	}
	row := func(c int, backend string, status profile.Status) profile.Sample {
		shape := testutil.Must(conv.Parse(fmt.Sprintf("c=%d,h=9,w=9,m=8,k=3", c)))
		return profile.Sample{Shape: shape, Measurements: []profile.Measurement{{Backend: backend, Status: status, TimeUS: 1}}}
	}
	open := func() (*Store, string) { path := filepath.Join(t.TempDir(), "s.db"); return New(path), path }
	step := func(st *Store, want string, change func(*Tx) error) {
		t.Helper()
		if err := st.Update(change); err != nil {
			t.Fatal(err)
		}
		var got string
		for _, s := range testutil.Must(st.Load("p")).Samples() {
			got += "|"
			for _, m := range s.Measurements {
				got += fmt.Sprintf("%s:%.2s ", m.Backend, m.Status)
			}
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	importing := func(p profile.Profile, rows ...profile.Sample) func(*Tx) error {
		return func(tx *Tx) error { testutil.Must(tx.Ensure(p)); return tx.Import("p", rows...) }
	}

	st, path := open()
	step(st, "|a:ok b:un ", func(tx *Tx) error { // as a release wrote it
		old := row(1, "a", profile.OK)
		old.At = time.Unix(1e9, 0)
		if err := tx.put(op{kind: opProfile, profile: "p", payload: testutil.Must(revision{Profile: table("a", "b")}.encodeOver(revision{}))}); err != nil {
			return err
		}
		return tx.putSample("p", encodeShape(old.Shape), encodeSample(old))
	})
	step(st, "|a:ok b:un |a:ok ", importing(table("a", "b"), row(1, "a", profile.OK), row(2, "a", profile.OK)))
	const want = "|a:ok b:un |a:ok |c:ok "
	step(st, want, importing(table("a", "b", "c"), row(2, "a", profile.Unsupported), row(3, "c", profile.OK)))
	step(st, want, (*Tx).rewriteLog)
	other, _ := open()
	step(other, want, func(tx *Tx) error { _, err := tx.Merge(testutil.Must(ReadAll(path)), ""); return err })
	step(st, "|a:ok b:ok |a:ok |c:ok ", importing(table("a", "b", "c"), row(1, "b", profile.OK)))
}
