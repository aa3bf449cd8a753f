package kernels

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// edited returns the sources with a pattern replaced in the files whose paths hold where.
func edited(t *testing.T, where, pattern, replacement string) (folders []fs.FS) {
	changed := false
	for _, folder := range []fs.FS{sources, simd.Sources} {
		files := fstest.MapFS{}
		for _, name := range testutil.Must(fs.Glob(folder, "*")) {
			old := testutil.Must(fs.ReadFile(folder, name))
			files[name] = &fstest.MapFile{Data: old}
			if strings.Contains(name, where) {
				files[name].Data = regexp.MustCompile(pattern).ReplaceAll(old, []byte(replacement))
				changed = changed || string(files[name].Data) != string(old)
			}
		}
		folders = append(folders, files)
	}
	if !changed {
		t.Fatalf("%q is not in %s", pattern, where)
	}
	return folders
}

func TestAVersionChangesOnlyWithTheCodeThatRuns(t *testing.T) {
	native, _ := Lookup("native")
	before := native.version("avx2", sources, simd.Sources)
	for _, tt := range []struct {
		name, where, pattern, replacement string
		changes                           bool
	}{
		{"a comment in Go", "filter.go", `(?m)^func `, "// More.\nfunc ", false},
		{"a comment in its assembly", "avx2_amd64.s", `RET`, "RET // done", false},
		{"a private name", ".go", `\bceilDiv\b`, "divideUp", false},
		{"a package's folder", ".go", `internal/cpu/`, "internal/a/b/", false},
		{"NEON", "neon_arm64.s", `VFMLA`, "VFMLS", false},
		{"AVX-512", "avx512_amd64.s", `VFMADD`, "VFMSUB", false},
		{"the portable kernels", "portable.go", `\+=`, "-=", false},
		{"another backend", "winograd.go", `\+`, "-", false},
		{"a network's other operators", "loops_avx2_amd64.s", `VADDPS`, "VSUBPS", false},
		{"the backends for int8", "int8", `VPMADDWD|\+ `, "- ", false},
		{"a test", "plan_test.go", `!=`, "==", false},
		{"its assembly", "avx2_amd64.s", `VFMADD`, "VFMSUB", true},
		{"its own Go", "native_planar.go", `\+ `, "- ", true},
		{"shared Go", "filter.go", `\bmin\(`, "max(", true},
	} {
		if after := native.version("avx2", edited(t, tt.where, tt.pattern, tt.replacement)...); (after != before) != tt.changes {
			t.Errorf("%s: the version went from %s to %s", tt.name, before, after)
		}
	}
}

// A model that was trained on other kernels may choose badly among these. `make models` retrains them.
func TestTheEmbeddedModelsAreOfTheseVersions(t *testing.T) {
	testutil.Slow(t)
	stale := []string{"avx512"} // retraining takes such a processor; docs/library.md says so too
	files := testutil.Must(filepath.Glob("../internal/decide/resolve/embedded/*.json"))
	if len(files) == 0 {
		t.Fatal("there are no embedded models")
	}
	for _, file := range files {
		isa, _, _ := strings.Cut(filepath.Base(file), "-")
		trained := testutil.Must(model.Load(file)).Info().Backends
		all := backends
		if strings.HasSuffix(file, "int8.json") {
			all = nil
			for _, b := range int8Backends {
				all = append(all, Backend{Name: b.Name, sources: int8Files.sources})
			}
		}
		for _, b := range all {
			var got profile.Backend
			if i := slices.IndexFunc(trained, func(c profile.Backend) bool { return profile.Selects(b.Name, c.Name) }); i >= 0 {
				got = trained[i]
			} else if b.Params != nil { // the search kept no configuration
				continue
			}
			if want := b.version(isa, sources, simd.Sources); (got.Version != want) != slices.Contains(stale, isa) {
				t.Errorf("%s has %s at %q, and it is at %s; only %v should be stale", filepath.Base(file), b.Name, got.Version, want, stale)
			}
		}
	}
}
