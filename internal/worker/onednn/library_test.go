package onednn

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestMissingLibrarySaysWhatToInstall(t *testing.T) {
	t.Setenv(libraryVariable, filepath.Join(t.TempDir(), "libdnnl.so.3"))
	_, err := Open(1)
	wantError(t, err, "cannot load oneDNN", "conda-forge onednn", libraryVariable)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, but should mention %q", err, part)
		}
	}
}
