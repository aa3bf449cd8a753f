package fleet

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

var testSpec = RunSpec{Settings: profile.Settings{Threads: 1, DType: profile.Float32}, Backends: []string{"a", "b"}}

// testJobs returns n jobs, which their channel counts number from 1.
func testJobs(n int) (jobs []measure.Job) {
	for i := range n {
		s, _ := conv.Shape{C: i + 1, H: 8, W: 8, M: 4, KH: 1, KW: 1}.Normalize()
		jobs = append(jobs, measure.Job{Shape: s, HeldOut: i%6 == 0})
	}
	return jobs
}

func number(job measure.Job) int { return job.Shape.(conv.Shape).C }

func testClass(cpu, version string) machineClass {
	return machineClass{Machine: profile.Machine{CPU: cpu}, Backends: []profile.Backend{{Name: "a", Version: version}, {Name: "b", Version: version}}}
}

// testSample has times for the named backends, or else for all.
func (k machineClass) testSample(s profile.Shape, timeUS float64, only ...string) profile.Sample {
	sample := profile.Sample{}.For(s)
	for i, b := range k.Backends {
		if only != nil && !slices.Contains(only, b.Name) {
			continue
		}
		sample.Measurements = append(sample.Measurements,
			profile.Measurement{Backend: b.Name, Version: b.Version, Status: profile.OK, TimeUS: timeUS + float64(i)})
	}
	return sample
}

func testStore(t *testing.T) *store.Store { return store.New(filepath.Join(t.TempDir(), "fleet.db")) }

func stored(t *testing.T, st *store.Store, name string) []profile.Sample {
	t.Helper()
	p, err := testutil.Must(store.New(st.Path()).Snapshot()).Find(name)
	if err != nil {
		t.Fatal(err)
	}
	return p.Samples()
}

func TestPublicURLHidesCredentials(t *testing.T) {
	for text, want := range map[string]string{
		"nats://h":                           "nats://h",
		"nats://user:secret@h:1":             "nats://h:1",
		"tls://secret@[::1]:2":               "tls://[::1]:2",
		"nats://u:se%2Fcret@a, wss://t@b/ws": "nats://a,wss://b",
		"nats://u:se@cret@h":                 "nats://h",
		"nats://u:12/secret@h":               "",
		"nats://secret#1@h":                  "",
		"nats://secret?1@h":                  "",
		"nats://secret,1@h":                  "",
		"nats://u:%secret@h":                 "",
		"u:secret@h":                         "",
		"http://h":                           "",
		"nats://":                            "",
		"":                                   "",
	} {
		if got, err := publicURL(text); got != want || errors.Is(err, ErrURL) != (want == "") {
			t.Errorf("publicURL(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestUnsoundResultsAreRefused(t *testing.T) {
	first := func(r *result) *profile.Measurement { return &r.Samples[0].Measurements[0] }
	for want, spoil := range map[string]func(*result){
		"":                     func(*result) {},
		"impossible time":      func(r *result) { first(r).TimeUS = 0 },
		"a has an impossible":  func(r *result) { first(r).SetupUS = -1 },
		"has version":          func(r *result) { first(r).Version = "2" },
		"unknown status":       func(r *result) { first(r).Status = "fine" },
		"backend is unknown":   func(r *result) { first(r).Backend = "c" },
		"unknown or repeated":  func(r *result) { r.Samples[0].Measurements = append(r.Samples[0].Measurements, *first(r)) },
		"not distinct":         func(r *result) { slices.Reverse(r.Class.Backends) },
		"not a backend's name": func(r *result) { r.Class.Backends[1].Name = "b c" },
		"no CPU":               func(r *result) { r.Class.Machine.CPU = "" },
		"may have at most":     func(r *result) { r.Agent = strings.Repeat("x", maxText+1) },
		"must be at least 1":   func(r *result) { r.Samples[0].Shape.C = -1 },
	} {
		k := testClass("cpu", "1")
		res := result{Agent: "x", Class: k, Samples: []profile.Sample{k.testSample(testJobs(1)[0].Shape, 5)}}
		spoil(&res)
		_, err := decode[result](testutil.Must(json.Marshal(res)))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func TestOrdersCarryOnlyNames(t *testing.T) {
	for _, name := range []string{"./worker", "python3 worker.py", "--worker", "a\n", ""} {
		r := run{Protocol: protocolVersion, ID: "id", RunSpec: RunSpec{Settings: testSpec.Settings, Backends: []string{name}}}
		if _, err := decode[run](testutil.Must(json.Marshal(r))); err == nil {
			t.Errorf("a run spec for the backend %q was taken", name)
		}
	}
}

func TestAnAgentOfAnotherVersionIsToldToUpgrade(t *testing.T) {
	for message, refused := range map[string]bool{
		`{"agent":"a","workloads":true}`: true, `{"agent":"a","protocol":3}`: true, `{"agent":"a","protocol":2}`: false,
	} {
		cr := &coordinatorRun{run: run{ID: "id", RunSpec: testSpec}}
		cr.onHeartbeat([]byte(message))
		if problem := cr.registry.list()[0].Problem; strings.Contains(problem, "upgrade") != refused {
			t.Errorf("%s is shown with the problem %q", message, problem)
		}
	}
}

func FuzzDecodeBatch(f *testing.F) {
	f.Add(testutil.Must(json.Marshal(batch{Jobs: testJobs(2)})))
	f.Add(testutil.Must(json.Marshal(batch{Jobs: testJobs(maxBatch + 1)})))
	for _, text := range []string{`null`, `{"jobs":[{}]}`, `{"jobs":[null]}`, `{"jobs":[{"shape":"net:vgg16"}]}`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := decode[batch](data)
		if err != nil {
			return
		}
		if len(b.Jobs) == 0 || len(b.Jobs) > maxBatch {
			t.Fatalf("took %d jobs", len(b.Jobs))
		}
		for _, job := range b.Jobs {
			if _, other := job.Shape.(profile.Fields); other {
				continue // the agent's workers know its operator
			}
			if s, err := operator.Conv.Normalize(job.Shape); err != nil || s != job.Shape {
				t.Fatalf("took the shape %#v", job.Shape)
			}
		}
	})
}
