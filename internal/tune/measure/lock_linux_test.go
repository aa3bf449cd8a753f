package measure

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

func TestRunsOnDifferentStoresShareACoreOnlyIfTheyMust(t *testing.T) {
	h := fourCores
	h.common = []string{"/no/such/file", t.TempDir()}
	var first *reservation
	for i, step := range []struct {
		cores         []int
		threads       int
		want, warning string
	}{
		{nil, 2, "[[1 2]]", ""},
		{[]int{2, 3}, 1, "[[3]]", "measuring on [3]"},
		{nil, 2, "[[0 1]]", "sharing CPU [1]"},
		{nil, 1, "[[2]]", ""}, // the first run has ended, but the third still has core 1
	} {
		if i == 3 {
			first.release()
		}
		held, got, warning := reservedOn(t, h, Plan{Store: filepath.Join(t.TempDir(), "db"), Cores: step.cores}, step.threads)
		if got != step.want || !strings.Contains(warning, step.warning) || (warning == "") != (step.warning == "") {
			t.Errorf("run %d: got %s and %q, want %s and %q", i, got, warning, step.want, step.warning)
		}
		if i == 0 {
			first = held
		}
	}
}

func TestStoreLockSuitsNFSAndOtherUsers(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	store := filepath.Join(t.TempDir(), "db")
	reserved(t, Plan{Store: store}, 1)
	lock := filepath.Join(store+".cores", "boot-core-1")
	for path, want := range map[string]string{filepath.Dir(lock): "dtrwxrwxrwx", lock: "-rw-rw-rw-"} {
		if got := testutil.Must(os.Stat(path)).Mode().String(); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	flags := 0
	for _, fd := range testutil.Must(os.ReadDir("/proc/self/fd")) {
		if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.HasSuffix(target, lock) {
			testutil.Must(fmt.Sscanf(string(testutil.Must(os.ReadFile("/proc/self/fdinfo/"+fd.Name()))), "pos: 0\nflags: %o", &flags))
		}
	}
	if flags&os.O_RDWR == 0 {
		t.Errorf("the lock is open with flags %#o, but NFS needs it open for writing", flags)
	}
}

func TestALockThatCannotBeHadIsSkipped(t *testing.T) {
	for name, link := range map[string]string{"a link for the folder": "db.cores", "a link for the file": "db.cores/boot-core-1"} {
		dir, elsewhere := t.TempDir(), t.TempDir()
		link = filepath.Join(dir, link)
		target := strings.Replace(link, filepath.Join(dir, "db.cores"), elsewhere, 1)
		if os.MkdirAll(filepath.Dir(link), 0o777) != nil || os.Symlink(target, link) != nil {
			t.Fatal("cannot make the link")
		}
		if _, got := reserved(t, Plan{Store: filepath.Join(dir, "db")}, 1); got != "[[1]]" || len(testutil.Must(os.ReadDir(elsewhere))) > 0 {
			t.Errorf("%s: got %s, want core 1 and nothing made through the link", name, got)
		}
	}
}
