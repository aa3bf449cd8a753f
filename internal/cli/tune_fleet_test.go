package cli

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

const tinyBounds = "--bounds=macs=..2e5"

func soleProfile(t *testing.T, db string) *snapshot.Profile {
	t.Helper()
	snap, err := store.New(db).Snapshot()
	if err != nil || len(snap.Profiles) != 1 {
		t.Fatalf("want one profile in %s: %v, %v", db, snap, err)
	}
	return snap.Profiles[0]
}

// wantSet checks that a store has just the set that these arguments of tune name.
func wantSet(t *testing.T, db string, samples int, layers ...string) {
	t.Helper()
	space := measure.ShapeDistribution{Seed: 1, Bounds: strings.TrimPrefix(tinyBounds, "--bounds=")}
	for _, text := range layers {
		shape, err := conv.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		space.Layers = append(space.Layers, profile.Layer{Shape: shape})
	}
	jobs, err := space.SharedSet(samples)
	measured := soleProfile(t, db).Measured
	if err != nil || measured.Len() != samples+len(layers) {
		t.Fatalf("the store has %d shapes, want %d: %v", measured.Len(), samples+len(layers), err)
	}
	for _, job := range jobs {
		if s, ok := measured.Get(job.Shape); !ok || s.HeldOut != job.HeldOut || s.Count != job.Count {
			t.Errorf("for %+v the store has %+v", job, s)
		}
	}
}

func TestShardsMergeInAnyOrder(t *testing.T) {
	const samples, layer = 20, "c=4,h=8,w=8,m=4,k=3"
	dir := t.TempDir()
	var shards []string
	total := 0
	for i := range 3 {
		db := filepath.Join(dir, fmt.Sprintf("shard-%d.db", i))
		mustRun(t, "tune", layer, tinyBounds, fmt.Sprint("--samples=", samples), fmt.Sprintf("--shard=%d/3", i), "--db", db)
		shards, total = append(shards, db), total+soleProfile(t, db).Measured.Len()
	}
	if total != samples+1 {
		t.Errorf("the shards measured %d shapes, want %d", total, samples+1)
	}

	once, twice := filepath.Join(dir, "once.db"), filepath.Join(dir, "twice.db")
	mustRun(t, append([]string{"import", "--db", once}, shards...)...)
	for _, i := range []int{2, 0, 2, 1, 0, 1} {
		mustRun(t, "import", "--db", twice, shards[i])
	}
	wantSet(t, once, samples, layer)
	a, b := soleProfile(t, once), soleProfile(t, twice)
	if !reflect.DeepEqual(a.Profile, b.Profile) || !reflect.DeepEqual(a.Samples(), b.Samples()) {
		t.Errorf("the profiles or their samples differ:\n%+v\n%+v", a.Profile, b.Profile)
	}
	if a.Model.Version() != b.Model.Version() {
		t.Errorf("the models differ: %s and %s", a.Model.Version(), b.Model.Version())
	}
}

func TestParseShard(t *testing.T) {
	if index, count, err := parseShard("7/8"); err != nil || index != 7 || count != 8 {
		t.Errorf("7/8 = %d of %d, %v", index, count, err)
	}
	for text, want := range map[string]string{
		"8/8": "from 0 to 7", "-1/8": "from 0 to 7", "0/0": "I/K", "/8": "I/K", "3": "I/K", "1/2/3": "I/K", "": "I/K",
	} {
		if _, _, err := parseShard(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %q", text, err, want)
		}
	}
}

func TestSpreadUsageErrors(t *testing.T) {
	for line, want := range map[string]string{
		"tune --samples 8 --shard 4/4":                 "from 0 to 3",
		"tune --shard 0/4":                             "needs --samples",
		"tune --samples 2 --shard 0/4":                 "can't make 4 shards",
		"tune --samples 8 --shard 0/4 --fleet x":       "choose one",
		"tune --fleet=":                                "the URL must be",
		"tune --fleet x --worker w":                    "--worker goes to each convtune agent",
		"tune --fleet x --threads 0":                   "threads is 0",
		"tune --fleet x --backends ./w":                "not a backend's name",
		"tune --samples 1 --fleet nats://u:secret/1@x": "percent-encoded",
		"agent":                          `"fleet" not set`,
		"agent --fleet u:secret@x":       "the URL must be",
		"agent --fleet x --fleet-cert c": "fleet-key",
		"agent nats://u:secret@x":        "--fleet",
	} {
		r := runCLI(t, "", slices.Concat(strings.Fields(line), []string{"--db", filepath.Join(t.TempDir(), "db")})...)
		if r.code != exitUsage || !strings.Contains(r.stderr, want) || strings.Contains(r.stderr, "secret") {
			t.Errorf("%s: exit %d, %q; want %q", line, r.code, r.stderr, want)
		}
	}
}
