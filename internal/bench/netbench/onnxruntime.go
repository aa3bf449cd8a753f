package netbench

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/internal/worker/torch"
)

//go:embed peer.py
var peerSource string

// peer is ONNX Runtime in a Python process.
type peer struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
	log      strings.Builder
}

// Against times ONNX Runtime and b in turn, each as one instance, and compares their outputs.
func (b *Bench) Against(ctx context.Context, python string) (*Comparison, error) {
	folder, err := os.MkdirTemp("", "convtune-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	file := func(side string, i int) string { return filepath.Join(folder, fmt.Sprint(side, i, ".npy")) }
	inputs, outputs := map[string]string{}, map[string]string{}
	for i, in := range b.network.Inputs {
		inputs[in.Name] = file("input", i)
		if err := writeArray(inputs[in.Name], b.inputs[i]); err != nil {
			return nil, err
		}
	}
	for i, out := range b.network.Outputs {
		outputs[out.Name] = file("output", i)
	}
	p, c := &peer{cmd: exec.Command(torch.Interpreter(python), "-c", peerSource)}, &Comparison{Peer: "onnxruntime"}
	if err := p.start(); err != nil {
		return nil, fmt.Errorf("%w; name a Python that has onnxruntime with --python", err)
	}
	defer p.close()
	if err := p.ask(map[string]any{"model": b.Model, "threads": b.Threads, "inputs": inputs, "outputs": outputs}, &c.Version); err != nil {
		return nil, err
	}
	for i, out := range b.network.Outputs {
		miss, err := difference(out, b.outputs[i], outputs[out.Name])
		if err != nil {
			return nil, err
		}
		c.Error = max(c.Error, miss)
	}
	c.ConvtuneMS, c.PeerMS, err = b.interleave(ctx, func(runs int) (times []float64, err error) {
		err = p.ask(runs, &times)
		return times, err
	})
	c.Ratio = c.ConvtuneMS / c.PeerMS
	return c, err
}

func (p *peer) start() (err error) {
	p.cmd.Stderr = &p.log
	if p.requests, err = p.cmd.StdinPipe(); err != nil {
		return err
	}
	replies, err := p.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	p.replies = json.NewDecoder(replies)
	return p.cmd.Start()
}

func (p *peer) ask(request, reply any) error {
	if json.NewEncoder(p.requests).Encode(request) == nil && p.replies.Decode(reply) == nil {
		return nil
	}
	p.close()
	text := strings.TrimSpace(p.log.String())
	return fmt.Errorf("ONNX Runtime failed (%v): %s", p.cmd.ProcessState, text[strings.LastIndex(text, "\n")+1:])
}

func (p *peer) close() {
	if p.cmd.ProcessState == nil {
		_ = p.requests.Close()
		_ = p.cmd.Wait() // a failure has been reported by then
	}
}

// difference returns the largest between an output and the one in a file, over that one's largest value.
func difference(out graph.Declaration, ours network.Tensor, file string) (float64, error) {
	theirs, err := readArray(file, out.DType)
	if err != nil {
		return 0, err
	}
	if !slices.Equal(ours.Shape, theirs.Shape) {
		return 0, fmt.Errorf("output %s is %v here, but %v in ONNX Runtime", graph.Quote(out.Name), ours.Shape, theirs.Shape)
	}
	miss, largest := 0.0, math.SmallestNonzeroFloat32
	for i := range vector.Size(ours.Shape) {
		switch x, y := ours.Element(i), theirs.Element(i); {
		case !math.IsNaN(x-y) && !math.IsInf(x-y, 0):
			miss, largest = max(miss, math.Abs(x-y)), max(largest, math.Abs(y))
		case x != y && (!math.IsNaN(x) || !math.IsNaN(y)):
			return 0, fmt.Errorf("output %s has %v where ONNX Runtime has %v", graph.Quote(out.Name), x, y)
		}
	}
	return miss / largest, nil
}
