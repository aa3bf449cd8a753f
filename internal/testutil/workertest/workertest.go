// Package workertest is a fake worker for tests. Its backends claim fixed times,
// so that no test depends on the clock, and misbehave on request.
package workertest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/internal/worker/reference"
	"github.com/convtune/convtune/profile"
)

// FaultyChannels is the number of input channels on which backends misbehave.
const FaultyChannels = 13

var command = protocol.Reexec("workertest", serve)

// Command starts a worker whose backends are described as NAME:NS[:BEHAVIOUR],
// where NS is the time that a run claims to take. A word @NAME has it compute any
// workload, on a device of that name. [Tunable.String] describes a backend too.
func Command(backends ...string) []string { return Logging("", backends...) }

// Logging is [Command] for a worker that appends a line to a file, with the
// backend and the shape, whenever it is asked to prepare one. A behaviour
// that ends in "-once" shows only while that file has one line, whatever the restarts.
func Logging(path string, backends ...string) []string {
	return slices.Concat(command, []string{path}, backends)
}

type backend struct {
	ns        float64
	behaviour string
	always    bool // it misbehaves on any number of channels
	runs      int
}

type worker struct {
	backends       map[string]*backend // and the configurations that are prepared
	tunables       map[string]tunable
	hello          protocol.Reply
	defaultBackend string
	settings       profile.Settings
	problem        reference.Problem
	confirms       bool // the workload
	corrupted      bool
	log            io.Writer
	logPath        string
}

func serve(args []string) error {
	w := worker{backends: map[string]*backend{}, tunables: map[string]tunable{}, hello: protocol.Reply{Protocol: protocol.Version}, log: io.Discard}
	if path := args[0]; path != "" {
		log, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return err
		}
		w.log, w.logPath = log, path
	}
	for _, spec := range args[1:] {
		if device, ok := strings.CutPrefix(spec, "@"); ok {
			w.confirms, w.hello.DeviceName = true, device
			continue
		}
		if strings.HasPrefix(spec, "{") {
			t, err := parseTunable(spec)
			if err != nil {
				return err
			}
			w.tunables[t.Name], w.hello.Backends = t, append(w.hello.Backends, t.Backend)
			continue
		}
		parts := append(strings.Split(spec, ":"), "")
		ns, _ := strconv.ParseFloat(parts[1], 64)
		w.backends[parts[0]] = &backend{ns: ns, behaviour: parts[2]}
		b := profile.Backend{Name: parts[0], Version: "1"}
		switch parts[2] {
		case "upgraded":
			b.Version = "2"
		case "pointwise":
			b.Rule, _ = conv.ParseRule("kh==1")
		case "default":
			w.defaultBackend = b.Name
		case "mute":
			time.Sleep(time.Hour)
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
	return nil
}

func (w *worker) answer(r protocol.Request) protocol.Reply {
	switch r.Op {
	case protocol.Hello:
		w.settings.Layout = *r.Layout
		if w.confirms {
			w.hello.Workload, w.settings = r.Workload, r.In(w.settings)
		}
		return w.hello
	case protocol.Load:
		s, _ := r.Shape.Parse()
		w.problem = protocol.Reference(s, w.settings, r.Seed)
		return protocol.Reply{Default: w.defaultBackend}
	case protocol.Prepare:
		name, _ := profile.SplitName(r.Backend)
		if t, ok := w.tunables[name]; ok {
			var err error
			if w.backends[r.Backend], err = t.prepare(r, w.problem.Shape); err != nil {
				return protocol.Reply{Error: err.Error()}
			}
		}
		b := w.backends[r.Backend]
		b.runs = 0
		_, _ = fmt.Fprintln(w.log, r.Backend, w.problem.Shape) // a lost line fails the test
		if b.behaviour == "costly-setup" {
			return protocol.Reply{NS: new(10 * b.ns)}
		}
		return protocol.Reply{NS: new(0.0), ScratchBytes: 64}
	}
	b := w.backends[r.Backend]
	b.runs++
	reply := protocol.Reply{NS: new(b.ns * float64(r.Count))}
	at, _ := w.problem.Result(w.settings.Pass)
	for _, i := range r.Sample {
		reply.Values = append(reply.Values, protocol.Value(workload.Of(w.settings).Round(float32(at(i)))))
	}
	if w.corrupted && (b.behaviour != "corrupts" || w.problem.Shape.C != FaultyChannels) {
		os.Exit(7)
	}
	if w.problem.Shape.C == FaultyChannels || b.always {
		w.misbehave(b, r, &reply)
	}
	return reply
}

func (w *worker) misbehave(b *backend, r protocol.Request, reply *protocol.Reply) {
	behaviour, once := strings.CutSuffix(b.behaviour, "-once")
	if log, _ := os.ReadFile(w.logPath); once && strings.Count(string(log), "\n") > 1 {
		return
	}
	switch behaviour {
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
		if w.corrupted = true; w.problem.Shape.N > 1 { // a larger overrun shows at once
			os.Exit(7)
		}
	case "errs":
		reply.Error = "no kernel\x1b[2J"
	case "refuses":
		reply.Unsupported = "odd channels"
	case "hangs":
		time.Sleep(time.Hour)
	case "chatters":
		fmt.Println("onednn_verbose,exec")
	case "floods":
		fmt.Print(strings.Repeat("x", 2<<20))
	case "omits-time":
		reply.NS = nil
	case "negative-time":
		reply.NS = new(-1.0)
	case "omits-values":
		reply.Values = nil
	case "hoards":
		allocate(3<<30, func(n int) []byte { return make([]byte, n) })
	case "swells":
		allocate(1<<30, func(n int) []byte { return bytes.Repeat([]byte{1}, n) })
	case "starves":
		reply.Error = "out of memory"
	case "killed":
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
	case "stalls":
		if reply.CPUNS = *reply.NS; b.runs == 2 {
			*reply.NS += 1e9
		}
	case "sleeps":
		start := time.Now()
		time.Sleep(100 * time.Millisecond)
		*reply.NS = float64(time.Since(start))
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

// allocate takes its memory in pieces. Go maps its heap over reserved addresses,
// and there Linux refuses only the mapping after the one that passes RLIMIT_DATA.
func allocate(total int, piece func(size int) []byte) {
	const size = 32 << 20
	pieces := make([][]byte, total/size)
	for i := range pieces {
		pieces[i] = piece(size)
	}
	runtime.KeepAlive(pieces)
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
