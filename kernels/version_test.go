package kernels

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/convtune/convtune/internal/testutil"
)

// edited returns the sources with a pattern replaced in the files whose paths hold where.
func edited(t *testing.T, where, pattern, replacement string) fs.FS {
	files, changed := fstest.MapFS{}, false
	_ = fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			old := testutil.Must(sources.ReadFile(path))
			files[path] = &fstest.MapFile{Data: old}
			if strings.Contains(path, where) {
				files[path].Data = regexp.MustCompile(pattern).ReplaceAll(old, []byte(replacement))
				changed = changed || string(files[path].Data) != string(old)
			}
		}
		return nil
	})
	if !changed {
		t.Fatalf("%q is not in %s", pattern, where)
	}
	return files
}

func TestAVersionChangesOnlyWithTheCodeThatRuns(t *testing.T) {
	native, _ := Lookup("native")
	before := native.version(sources, "avx2")
	for _, tt := range []struct {
		name, where, pattern, replacement string
		changes                           bool
	}{
		{"a comment in Go", "filter.go", `(?m)^func `, "// More.\nfunc ", false},
		{"a comment in its assembly", "avx2_amd64.s", `RET`, "RET // done", false},
		{"a private name", ".go", `\bceilDiv\b`, "divideUp", false},
		{"NEON", "neon_arm64.s", `VFMLA`, "VFMLS", false},
		{"AVX-512", "avx512_amd64.s", `VFMADD`, "VFMSUB", false},
		{"the portable kernels", "portable.go", `\+=`, "-=", false},
		{"another backend", "winograd.go", `\+`, "-", false},
		{"a test", "plan_test.go", `!=`, "==", false},
		{"its assembly", "avx2_amd64.s", `VFMADD`, "VFMSUB", true},
		{"its own Go", "native_planar.go", `\+ `, "- ", true},
		{"shared Go", "filter.go", `\bmin\(`, "max(", true},
	} {
		if after := native.version(edited(t, tt.where, tt.pattern, tt.replacement), "avx2"); (after != before) != tt.changes {
			t.Errorf("%s: the version went from %s to %s", tt.name, before, after)
		}
	}
}
