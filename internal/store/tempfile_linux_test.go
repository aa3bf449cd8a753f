package store

import (
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/convtune/convtune/internal/testutil"
)

func TestAStoreHasNoNameUntilItIsWhole(t *testing.T) {
	s := newStore(t)
	dir := filepath.Dir(s.path)
	probe, err := os.OpenFile(dir, unix.O_TMPFILE|os.O_RDWR, 0o600)
	if err != nil {
		t.Skip("this file system has no unnamed files")
	}
	defer probe.Close()
	err = s.create(func(*bolt.Tx) error {
		if files := testutil.Must(os.ReadDir(dir)); len(files) > 0 {
			t.Errorf("a kill now would leave %v", files)
		}
		return nil
	})
	if _, missing := os.Stat(s.path); err != nil || missing != nil {
		t.Fatal(err, missing)
	}
}
