package measure

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

// fault is a worker's failure, as a measurement records it.
type fault struct {
	status profile.Status
	cause  string
}

func (f *fault) Error() string { return f.cause }

func newFault(status profile.Status, format string, args ...any) error {
	return &fault{status, printable(fmt.Sprintf(format, args...))}
}

// cuDNN finds no engine or algorithm when none has room for its workspace.
var outOfMemory = regexp.MustCompile(`(?i)out.?of.?memory|MemoryError|bad_alloc|(cannot|can't|unable to|failed to) allocate|` +
	`alloc(ation)?(_| of .* )?failed|pthread_create failed|unable to find (an engine|a valid cuDNN algorithm)`)

// failure tells from a worker's own message whether it ran out of memory.
func failure(message, cause string) error {
	if outOfMemory.MatchString(message) {
		return newFault(profile.OutOfMemory, "%s", cause)
	}
	return newFault(profile.Crashed, "%s", cause)
}

// underLimit begins the note of a crash under a tight cgroup limit. A failed
// allocation that nobody checked looks like any other crash.
const underLimit = "under a memory limit: "

// These match the start of a crash's note. A shell that wraps a worker exits with
// 128 plus the signal, and a fleet gives up on a shape whose agents keep stopping.
var (
	ended       = regexp.MustCompile(`^(signal:|exit status) `)
	killed      = regexp.MustCompile(`^(signal: killed|exit status 137)`)
	fromOutside = regexp.MustCompile(killed.String() + `|^(signal: (terminated|interrupt|hangup)|exit status 143|given up)|^` + underLimit)
)

// Transient reports whether m has no time for a reason that may lie with the
// machine at that moment, rather than with the backend.
func Transient(m profile.Measurement) bool {
	switch m.Status {
	case profile.Hung, profile.OutOfMemory, profile.TooLarge:
		return true
	}
	return m.Status == profile.Crashed && fromOutside.MatchString(m.Note)
}

func (f *fault) transient() bool {
	return Transient(profile.Measurement{Status: f.status, Note: f.cause})
}

// died reports whether the process ended by a fault of its own, without a reply.
func (f *fault) died() bool {
	return f.status == profile.Crashed && ended.MatchString(f.cause) && !f.transient()
}

// checkReply returns a fault unless the reply has what its request asks for.
func checkReply(request protocol.Request, reply protocol.Reply) error {
	const year = 3e16 // in nanoseconds
	timed := request.Op == protocol.Run || request.Op == protocol.Prepare
	switch {
	case reply.Error != "":
		return failure(reply.Error, reply.Error)
	case reply.Unsupported != "":
		return newFault(profile.Unsupported, "%s", reply.Unsupported)
	case reply.Wrong != "":
		return newFault(profile.Wrong, "%s", reply.Wrong)
	case request.Op == protocol.Hello && reply.Protocol != protocol.Version:
		return newFault(profile.Garbled, "it speaks protocol %d, not %d", reply.Protocol, protocol.Version)
	case timed && reply.NS == nil:
		return newFault(profile.Garbled, "no ns in reply to %s", request.Op)
	case timed && (*reply.NS < 0 || *reply.NS > year):
		return newFault(profile.Garbled, "an impossible time of %g ns in reply to %s", *reply.NS, request.Op)
	case len(request.Sample) > 0 && len(reply.Values) != len(request.Sample):
		return newFault(profile.Garbled, "%d values for a sample of %d", len(reply.Values), len(request.Sample))
	}
	return nil
}

// printable makes a worker's text safe to store and to show on one line.
func printable(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.400s", strings.Join(words, " "))
}

// logTail keeps the end of a worker's standard error. It may be read once the
// process has been waited for.
type logTail struct{ text []byte }

func (l *logTail) Write(p []byte) (int, error) {
	const keep = 64 << 10 // enough to reach back over a Go traceback
	l.text = append(l.text, p...)
	l.text = l.text[max(0, len(l.text)-keep):]
	return len(p), nil
}

func (l *logTail) String() string { return string(l.text) }

var goFailure = regexp.MustCompile(`(?m)^(panic|fatal error|runtime/cgo|SIG[A-Z]+): .*`)

// cause returns the part most likely to explain a crash: Go states the cause
// before its traceback, and most other programs last.
func (l *logTail) cause() string {
	if line := goFailure.Find(l.text); line != nil {
		return string(line)
	}
	lines := strings.Split(strings.TrimSpace(l.String()), "\n")
	if last := strings.Join(lines[max(0, len(lines)-2):], "\n"); last != "" {
		return last
	}
	return "nothing on standard error"
}
