package netbench

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/internal/worker/torch"
)

// Runtimes are the peers that a network can be run against.
var Runtimes = []string{"onnxruntime", "openvino"}

//go:embed peer.py
var peerSource string

// Peers is the Python process that holds other runtimes. It starts when it is needed, and again after a crash.
type Peers struct {
	Python   string
	Runtimes []string

	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
	log      strings.Builder
	folder   string // for tensors on their way
}

func (p *Peers) start() (err error) {
	cmd := exec.Command(torch.Interpreter(p.Python), "-c", peerSource)
	cmd.Stderr = &p.log
	if p.requests, err = cmd.StdinPipe(); err != nil {
		return err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w; name a Python that has it with --python", err)
	}
	p.cmd, p.replies = cmd, json.NewDecoder(replies)
	p.folder, err = os.MkdirTemp("", "convtune-")
	return err
}

// Close ends the process.
func (p *Peers) Close() {
	if p.cmd != nil {
		_ = p.requests.Close()
		_ = p.cmd.Wait() // a failure has been reported by then
		_ = os.RemoveAll(p.folder)
		p.cmd = nil
	}
}

// peer is one runtime, which holds a model and a variant of it. Its methods are those of Peer in peer.py.
type peer struct {
	*Peers
	runtime string
	variant bool
}

func (p peer) call(result any, method string, arguments ...any) error {
	if p.cmd == nil {
		if err := p.start(); err != nil {
			return err
		}
	}
	reply := struct {
		Result any
		Error  string
	}{Result: result}
	if cmd := p.cmd; json.NewEncoder(p.requests).Encode([]any{p.runtime, p.variant, method, arguments}) != nil || p.replies.Decode(&reply) != nil {
		p.Close()
		log := strings.TrimSpace(p.log.String())
		return fmt.Errorf("its process ended (%v): %s", cmd.ProcessState, log[strings.LastIndex(log, "\n")+1:])
	}
	if reply.Error != "" {
		return errors.New(reply.Error)
	}
	return nil
}

// load returns the runtime's version. It may compile the model for the sizes of those inputs that are listed.
func (p peer) load(model string, threads int, inputs []Tensor) (version string, err error) {
	sizes := map[string][]int{}
	for _, in := range inputs {
		sizes[in.Name] = in.Shape
	}
	err = p.call(&version, "load", model, threads, sizes)
	return version, err
}

// loadVariant takes a model whose external weights are in the folder.
func (p peer) loadVariant(file []byte, folder string) error {
	path := filepath.Join(p.folder, "variant.onnx")
	if err := os.WriteFile(path, file, 0o600); err != nil {
		return err
	}
	return p.call(nil, "load", path, 1, map[string][]int{}, folder)
}

func (p peer) time(runs int) (times []float64, err error) {
	err = p.call(&times, "time", runs)
	return times, err
}

// files describes tensors to the process: each has a name, a file and a dtype.
func (p peer) files(declared []graph.Declaration) [][3]string {
	files := [][3]string{}
	for i, d := range declared {
		files = append(files, [3]string{d.Name, filepath.Join(p.folder, fmt.Sprint(i, ".npy")), d.DType.String()})
	}
	return files
}

func (p peer) feed(declared []graph.Declaration, inputs []network.Tensor) error {
	files := p.files(declared)
	for i, file := range files {
		if err := writeArray(file[1], inputs[i]); err != nil {
			return err
		}
	}
	return p.call(nil, "feed", files)
}

// outputs returns those of the last run, and sets the dtype of each declaration to the peer's.
func (p peer) outputs(declared []graph.Declaration) ([]network.Tensor, error) {
	files, outputs := p.files(declared), make([]network.Tensor, len(declared))
	err := p.call(nil, "save", files)
	for i := 0; i < len(files) && err == nil; i++ {
		outputs[i], declared[i].DType, err = readArray(files[i][1])
	}
	return outputs, err
}

func (p peer) run(inputs []graph.Declaration, values []network.Tensor, outputs []graph.Declaration) ([]network.Tensor, error) {
	if err := p.feed(inputs, values); err != nil {
		return nil, err
	}
	if _, err := p.time(1); err != nil {
		return nil, err
	}
	return p.outputs(outputs)
}
