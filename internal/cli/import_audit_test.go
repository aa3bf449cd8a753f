package cli

import (
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

// auditSamples has every kind of result, and held-out marks that the shapes alone would not give.
func auditSamples(p profile.Profile) (samples []profile.Sample) {
	random := rand.New(rand.NewPCG(1, 2))
	for i, shape := range testutil.Must(fuzzer.Shapes(5, 1000, fuzzer.Bounds{})) {
		s := profile.Sample{Shape: shape, Default: "lib", HeldOut: i%5 == 0}
		for _, b := range p.Backends {
			for c := range b.Configurations() {
				m := profile.Measurement{Backend: c.Name, Status: profile.OK, TimeUS: 100 + random.Float64()}
				switch luck := random.IntN(40); {
				case c.Name == "lib":
				case !c.Rule.Allows(shape), len(b.Params) > 0 && (luck < 10 || c.Name == "tiled:mr=8"):
					continue
				case luck > 37 && len(b.Params) > 0:
					m.Status, m.TimeUS = []profile.Status{profile.Unsupported, profile.Crashed}[luck%2], 0
				case (shape.KH == 1) == (len(b.Params) == 0):
					m.TimeUS /= 3
				case !s.HeldOut:
					m.Status, m.TimeUS = profile.LowerBound, 2*m.TimeUS
				}
				s.Measurements = append(s.Measurements, m)
			}
		}
		samples = append(samples, s)
	}
	return samples
}

func TestAReviewerRepeatsAnAuditFromItsTable(t *testing.T) {
	testutil.Slow(t)
	importFolder(t)
	p := profile.Profile{
		Name: "audit", Machine: profile.Machine{CPU: "Some CPU", Arch: "amd64", Device: "Some GPU"},
		Settings: profile.Settings{Threads: 2, Layout: conv.NHWC, DType: "float16", IncludeSetup: true, Pass: "backward-data", Device: "vulkan"},
		Backends: []profile.Backend{
			{Name: "lib", Version: "2"},
			{Name: "lib_pack", Rule: testutil.Must(conv.ParseRule("groups==1"))},
			{Name: "tiled", Params: profile.Params{{Name: "mr", Values: []int64{2, 4, 8}}}, Rule: conv.Rule{conv.Condition(testutil.Must(expr.Parse("cout%mr==0 || kh<3", expr.Conv.Checker("mr"))))}},
		},
	}
	if err := store.New("convtune.db").Update(func(tx *store.Tx) error {
		testutil.Must(tx.Ensure(p))
		return tx.Add(p.Name, auditSamples(p)...)
	}); err != nil {
		t.Fatal(err)
	}
	table := mustRun(t, "export", "--profile", "audit", "--format", "csv")
	if err := os.WriteFile("t.csv", []byte(table), 0o600); err != nil {
		t.Fatal(err)
	}
	mustRun(t, "import", "t.csv", "--profile", "audit", "--db", "review.db")
	if again := mustRun(t, "export", "--profile", "audit", "--format", "csv", "--db", "review.db"); again != table || strings.Contains(table, "mr=8_us") {
		t.Errorf("the table is\n%.900s\nand after an import\n%.900s", table, again)
	}
	held := func(db string) (profile.Settings, []profile.Sample) {
		samples := soleProfile(t, db).Samples()
		for i, s := range samples {
			samples[i].At = time.Time{}
			for j := range s.Measurements {
				s.Measurements[j].Version = ""
			}
		}
		return soleProfile(t, db).Settings, samples
	}
	_, want := held("convtune.db")
	if settings, got := held("review.db"); settings != p.Settings || !reflect.DeepEqual(got, want) {
		t.Errorf("the reviewer has %+v and other samples, such as\n%+v\nwant\n%+v", settings, got[0], want[0])
	}
	for command, evidence := range map[string]string{"eval": "best fixed order", "overrides": "lib_pack"} {
		want := mustRun(t, command, "--profile", "audit")
		if got := mustRun(t, command, "--profile", "audit", "--db", "review.db"); got != want || !strings.Contains(want, evidence) {
			t.Errorf("the reviewer's %s gives\n%s\nwant, with %s,\n%s", command, got, evidence, want)
		}
	}
}
