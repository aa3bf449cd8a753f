package measure

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

const (
	maxReplyBytes = 1 << 20
	exitWait      = time.Second // for a process that closed its output to end
)

// process is a running worker. After any error from call, it must be killed.
type process struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	output   *os.File
	replies  *bufio.Reader
	stderr   logTail
	exited   chan struct{}
	kill     func()
	clock    *machine.Clock
	oomKills int64 // the machine's, when the process started
}

func startProcess(command []string, cpus []int, maxMemory int64, clock *machine.Clock) (*process, error) {
	p := &process{cmd: exec.Command(command[0], command[1:]...), exited: make(chan struct{}), clock: clock, oomKills: machine.OOMKills()}
	p.cmd.Env = workerEnvironment(len(cpus))
	// The pipe is ours because Wait would close StdoutPipe's under a last reply.
	output, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = childEnd.Close() }()
	p.output, p.replies = output, bufio.NewReaderSize(output, maxReplyBytes)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = childEnd, &p.stderr, exitWait/2

	if p.requests, err = p.cmd.StdinPipe(); err == nil {
		started := make(chan error)
		go p.startAndWait(cpus, maxMemory, started)
		err = <-started
	}
	if err != nil {
		_ = output.Close()
		return nil, err
	}
	p.kill = sync.OnceFunc(func() {
		killGroup(p.cmd.Process)
		_ = output.Close()
		<-p.exited
	})
	return p, nil
}

// startAndWait gives the process a thread that lasts as long as it does.
func (p *process) startAndWait(cpus []int, maxMemory int64, started chan<- error) {
	runtime.LockOSThread()
	defer close(p.exited)
	err := startConfined(p.cmd, cpus, maxMemory)
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // exitError reads the outcome
	}
}

// call sends a request and reads its reply. The error is the context's or a *fault.
func (p *process) call(ctx context.Context, request protocol.Request, timeout time.Duration) (protocol.Reply, error) {
	limited, cancel := p.clock.WithTimeout(ctx, timeout, nil)
	defer cancel()
	disarm := context.AfterFunc(limited, p.kill)
	line, err := p.exchange(request)
	killed := !disarm()

	var reply protocol.Reply
	switch {
	case ctx.Err() != nil:
		return reply, ctx.Err()
	case killed:
		return reply, newFault(profile.Hung, "no reply to %s within %v", request.Op, timeout.Round(time.Millisecond))
	case errors.Is(err, bufio.ErrBufferFull):
		return reply, newFault(profile.Garbled, "a line of over %d bytes in reply to %s", maxReplyBytes, request.Op)
	case err != nil:
		return reply, p.exitError()
	}
	reply, err = protocol.ParseReply(request.Op, line)
	if _, declared := errors.AsType[*protocol.DeclarationError](err); declared {
		return reply, newFault(profile.Garbled, "%v", err)
	} else if err != nil {
		return reply, newFault(profile.Garbled, "%.60q in reply to %s: %v", line, request.Op, err)
	}
	if p.replies.Buffered() > 0 {
		return reply, newFault(profile.Garbled, "more than one line in reply to %s", request.Op)
	}
	return reply, checkReply(request, reply)
}

func (p *process) exchange(request protocol.Request) ([]byte, error) {
	// A worker that died may have left a reply that says why, so read on.
	_ = json.NewEncoder(p.requests).Encode(request)
	return p.replies.ReadSlice('\n')
}

// exitError explains why the process stopped answering.
func (p *process) exitError() error {
	wait, cancel := p.clock.WithTimeout(context.Background(), exitWait, nil)
	defer cancel()
	select {
	case <-p.exited:
	case <-wait.Done():
		p.kill()
		return failure(p.stderr.String(), "it closed its output; "+p.stderr.cause())
	}
	p.kill()
	state := p.cmd.ProcessState.String()
	if killed.MatchString(state) && machine.OOMKills() > p.oomKills {
		return newFault(profile.OutOfMemory, "the kernel killed it for lack of memory")
	}
	return failure(p.stderr.String(), state+"; "+p.stderr.cause())
}
