package netbench

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/infer/graph"
)

// Comparison is the median latency of convtune and of a peer whose runs alternated with its own, and how their outputs differ.
type Comparison struct {
	Peer       string  `json:"peer"`
	Version    string  `json:"version"`
	PeerMS     float64 `json:"peer_ms"`
	ConvtuneMS float64 `json:"convtune_ms"`
	Ratio      float64 `json:"ratio"` // convtune's time over the peer's

	// Error is the largest difference in an output, over the peer's largest value in it. It is 1 if integers or sizes differ.
	Error  float64 `json:"error"`
	Output string  `json:"output"` // that has it
	Agrees bool    `json:"agrees"` // but for rounding
	Note   string  `json:"note,omitempty"`

	// Mismatch is set if the outputs cannot even be compared, as their sizes differ or only one is finite.
	Mismatch bool `json:"-"`
}

// Against times b and the peers in turn, each as one instance, and compares their outputs.
// A peer that can't run the network is left out, and named in the error.
func (b *Bench) Against(ctx context.Context, peers *Peers) ([]Comparison, error) {
	all, failures := b.loadPeers(peers, describe(b.network.Inputs, b.inputs))
	var others []runner
	for _, c := range all {
		others = append(others, peer{Peers: peers, runtime: c.Peer}.time)
	}
	if all == nil {
		return nil, failures
	}
	medians, err := b.interleave(ctx, others...)
	if err != nil {
		return nil, err
	}
	for i := range all {
		all[i].add(medians[0], medians[1+i])
	}
	return all, failures
}

// AgainstOnce is [Bench.Against] for a series of inputs that each run just once, so that planning counts.
// Its times are sums. Ties count as differences, since to look into one would disturb the next run.
func (b *Bench) AgainstOnce(ctx context.Context, peers *Peers, series [][]Input) ([]Comparison, error) {
	all, failures := b.loadPeers(peers, nil)
	for _, b.Inputs = range series {
		took, err := b.prepare(ctx)
		if err != nil {
			return nil, err
		}
		for i := range all {
			c := &all[i]
			d, theirs, err := b.compare(peer{Peers: peers, runtime: c.Peer})
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Peer, err)
			}
			if c.add(milliseconds(took), theirs); d.error > c.Error {
				c.set(d)
			}
		}
	}
	return all, failures
}

func (c *Comparison) add(ours, theirs float64) {
	c.ConvtuneMS, c.PeerMS = c.ConvtuneMS+ours, c.PeerMS+theirs
	c.Ratio = c.ConvtuneMS / c.PeerMS
}

func (c *Comparison) set(d difference) {
	c.Error, c.Output, c.Agrees, c.Mismatch, c.Note = d.error, d.name, d.error <= float32Tolerance, d.mismatch != "", ""
	if c.Mismatch {
		c.Note = fmt.Sprintf("output %s %s in %s", graph.Quote(d.name), d.mismatch, c.Peer)
	} else if !c.Agrees {
		c.Note = fmt.Sprintf("output %s differs from %s's by %.2g", graph.Quote(d.name), c.Peer, d.error)
	}
}

// loadPeers has each peer load the network, and compares its outputs.
func (b *Bench) loadPeers(peers *Peers, sizes []Tensor) (all []Comparison, failures error) {
	for _, runtime := range peers.Runtimes {
		c, err := b.loadPeer(peer{Peers: peers, runtime: runtime}, sizes)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", runtime, err))
			continue
		}
		all = append(all, c)
	}
	return all, failures
}

func (b *Bench) loadPeer(p peer, sizes []Tensor) (c Comparison, err error) {
	c.Peer = p.runtime
	if c.Version, err = p.load(b.Model, b.Threads, sizes); err != nil {
		return c, err
	}
	d, _, err := b.compare(p)
	if c.set(d); err != nil || c.Agrees {
		return c, err
	}
	p.variant = true
	switch s, err := b.compareStages(p); {
	case err != nil:
		c.Note += fmt.Sprintf("; whether ties explain that is unknown: %.300v", err)
	case s.first != "" && s.first != d.name:
		c.Note += fmt.Sprintf("; the first tensor found to differ is %s", graph.Quote(s.first))
	case s.first == "":
		cause := "rounding and ties"
		if s.quantised {
			cause += ", or the peer's saturating sums of bytes"
		}
		if s.outOfRange {
			cause = "noise that is outside the model's range; give real inputs with --input FILE.npy"
		}
		c.Error, c.Output, c.Agrees, c.Mismatch = s.worst.error, s.worst.name, true, false
		c.Note += ", but only through " + cause
	}
	return c, nil
}

// compare runs the peer on b's inputs, and returns how its outputs differ, and its time.
func (b *Bench) compare(p peer) (d difference, ms float64, err error) {
	if err := p.feed(b.network.Inputs, b.inputs); err != nil {
		return d, 0, err
	}
	times, err := p.time(1)
	if err != nil {
		return d, 0, err
	}
	theirs, err := p.outputs(slices.Clone(b.network.Outputs))
	if err != nil {
		return d, 0, err
	}
	return worst(b.network.Outputs, b.outputs, theirs), times[0], nil
}
