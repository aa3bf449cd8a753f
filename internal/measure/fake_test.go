package measure

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/protocol"
	"github.com/convtune/convtune/internal/reference"
	"github.com/convtune/convtune/profile"
)

// TestMain turns the test binary into a worker when it is started as one.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "fake":
		serveFakes(os.Args[2:])
	default:
		os.Exit(m.Run())
	}
}

// fakes returns a worker whose backends are described as NAME:NS[:HABIT]. Each
// claims that a run takes NS, so no test depends on the clock, and shows its
// habit on shapes with troubledChannels.
func fakes(backends ...string) []string { return append([]string{os.Args[0], "fake"}, backends...) }

const troubledChannels = 13

var (
	plainShape    = mustParse("c=4,h=9,w=7,m=6,k=3,p=1")
	troubledShape = mustParse("c=13,h=9,w=7,m=6,k=3,p=1")
)

func mustParse(text string) conv.Shape {
	s, err := conv.Parse(text)
	if err != nil {
		panic(err)
	}
	return s
}

// openFakes opens a rig with one fake worker, and no other backends.
func openFakes(t *testing.T, c Config, backends ...string) *Pool {
	t.Helper()
	c.Workers = append(c.Workers, fakes(backends...))
	for _, b := range backends {
		c.Backends = append(c.Backends, strings.Split(b, ":")[0])
	}
	return mustOpen(t, c)
}

func mustOpen(tb testing.TB, c Config) *Pool {
	tb.Helper()
	rig, err := Open(tb.Context(), c)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(rig.Close)
	return rig
}

func mustMeasure(tb testing.TB, rig *Pool, s conv.Shape, e Effort) profile.Sample {
	tb.Helper()
	sample, err := rig.Measure(tb.Context(), s, e)
	if err != nil {
		tb.Fatal(err)
	}
	return sample
}

type fake struct {
	ns    float64
	habit string
	runs  int
}

type fakeWorker struct {
	backends  map[string]*fake
	hello     protocol.Reply
	choice    string
	layout    conv.Layout
	problem   reference.Problem
	corrupted bool
}

func serveFakes(specs []string) {
	w := fakeWorker{backends: map[string]*fake{}, hello: protocol.Reply{Protocol: protocol.Version}}
	for _, spec := range specs {
		parts := append(strings.Split(spec, ":"), "")
		ns, _ := strconv.ParseFloat(parts[1], 64)
		w.backends[parts[0]] = &fake{ns: ns, habit: parts[2]}
		b := profile.Backend{Name: parts[0], Version: "1"}
		switch parts[2] {
		case "upgraded":
			b.Version = "2"
		case "pointwise":
			b.Rule, _ = conv.ParseRule("kh==1")
		case "default":
			w.choice = b.Name
		case "missing":
			w.hello = protocol.Reply{Error: "install libfake"}
		}
		w.hello.Backends = append(w.hello.Backends, b)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request protocol.Request
		if json.Unmarshal(lines.Bytes(), &request) != nil || json.NewEncoder(os.Stdout).Encode(w.answer(request)) != nil {
			os.Exit(1)
		}
	}
}

func (w *fakeWorker) answer(r protocol.Request) protocol.Reply {
	switch r.Op {
	case protocol.Hello:
		w.layout = *r.Layout
		return w.hello
	case protocol.Load:
		s, _ := r.Shape.Parse()
		w.problem = protocol.Reference(s, w.layout, r.Seed)
		return protocol.Reply{Default: w.choice}
	case protocol.Prepare:
		b := w.backends[r.Backend]
		b.runs = 0
		if b.habit == "costly-setup" {
			return protocol.Reply{NS: new(10 * b.ns)}
		}
		return protocol.Reply{NS: new(0.0), ScratchBytes: 64}
	}
	b := w.backends[r.Backend]
	b.runs++
	reply := protocol.Reply{NS: new(b.ns * float64(r.Count))}
	for _, i := range r.Sample {
		reply.Values = append(reply.Values, protocol.Value(w.problem.At(i)))
	}
	if w.corrupted && b.habit != "corrupts" {
		os.Exit(7)
	}
	if w.problem.Shape.C == troubledChannels {
		w.misbehave(b, r, &reply)
	}
	return reply
}

func (w *fakeWorker) misbehave(b *fake, r protocol.Request, reply *protocol.Reply) {
	switch b.habit {
	case "wrong-corner":
		if last := len(r.Sample) - 1; last >= 0 && r.Sample[last] == w.problem.Shape.OutputLen()-1 {
			reply.Values[last] += 0.1
		}
	case "writes-nothing":
		_ = json.Unmarshal([]byte("["+strings.Repeat("null,", len(r.Sample)-1)+"null]"), &reply.Values)
	case "panics":
		panic("index out of range")
	case "dies-later":
		if b.runs == 3 {
			os.Exit(3)
		}
	case "corrupts":
		w.corrupted = true
	case "errs":
		reply.Error = "no kernel\x1b[2J"
	case "refuses":
		reply.Unsupported = "odd channels"
	case "hangs":
		time.Sleep(time.Hour)
	case "chatters":
		fmt.Println("onednn_verbose,exec")
	case "floods":
		fmt.Print(strings.Repeat("x", 2*maxReplyBytes))
	case "omits-time":
		reply.NS = nil
	case "negative-time":
		reply.NS = new(-1.0)
	case "omits-values":
		reply.Values = nil
	case "hoards":
		runtime.KeepAlive(make([]byte, 3<<30))
	case "noisy":
		*reply.NS *= 1 + 0.1*float64(b.runs%3-1)
	case "threads":
		reply.CPUNS, reply.ThreadNS = *reply.NS, *reply.NS/4
	case "preempted":
		reply.CPUNS = *reply.NS / 2
	case "tells-affinity":
		reply.Error = threadAffinities()
	}
}

// threadAffinities lists the CPUs that each of this process's threads may use.
func threadAffinities() string {
	var lists []string
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		status, _ := os.ReadFile("/proc/self/task/" + thread.Name() + "/status")
		_, rest, _ := strings.Cut(string(status), "Cpus_allowed_list:")
		lists = append(lists, strings.Fields(rest)[0])
	}
	return strings.Join(lists, " ")
}
