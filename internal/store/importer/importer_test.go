package importer

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/store"
)

func TestWideningKeepsWhatOthersWriteMeanwhile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "convtune.db")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	importing := func(table string, warn func(string)) {
		b := Batch{Profile: "p", Note: func(string) {}, Warn: warn}
		check(b.Read("t.csv", strings.NewReader("c,h,w,m,k,"+table)))
		_, err := b.Commit(store.New(path))
		check(err)
	}
	shape, err := conv.Parse("c=1,h=4,w=4,m=4,k=1")
	check(err)

	importing("a_us\n1,4,4,4,1,10\n", nil)
	// The repeated row brings a warning, after the commit has begun.
	importing("b_us\n2,4,4,4,1,10\n2,4,4,4,1,10\n", func(string) {
		importing("c_us\n3,4,4,4,1,10\n", nil)
		check(store.New(path).Update(func(tx *store.Tx) error { return tx.Pin("p", shape, "c") }))
	})

	snap, err := store.New(path).Snapshot()
	check(err)
	p := snap.Profiles[0]
	if backends := strings.Join(p.BackendNames(), ""); backends != "abc" || len(p.Samples()) != 3 || p.Pins[shape] != "c" {
		t.Errorf("the profile has backends %s, %d shapes and pins %v; want abc, 3 and one to c", backends, len(p.Samples()), p.Pins)
	}
}
