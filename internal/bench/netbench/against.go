package netbench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/network"
)

// Against times b and the peers in turn, each as one instance, and compares their outputs.
// A peer that can't run the network is left out, and named in the error.
func (b *Bench) Against(ctx context.Context, peers *Peers) ([]Comparison, error) {
	all, failures := b.loadPeers(peers, describe(b.network.Inputs, b.inputs))
	var others []runner
	for _, c := range all {
		others = append(others, peer{peers, c.Peer}.time)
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

// AgainstOnce is [Bench.Against] for a series of inputs that each run just once, so that planning counts. Its times are sums.
func (b *Bench) AgainstOnce(peers *Peers, series [][]Input) ([]Comparison, error) {
	all, failures := b.loadPeers(peers, nil)
	for _, b.Inputs = range series {
		took, err := b.prepare(nil)
		if err != nil {
			return nil, err
		}
		for i := range all {
			theirs, err := b.compare(peer{peers, all[i].Peer}, &all[i])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", all[i].Peer, err)
			}
			all[i].add(milliseconds(took), theirs)
		}
	}
	return all, failures
}

func (c *Comparison) add(ours, theirs float64) {
	c.ConvtuneMS, c.PeerMS = c.ConvtuneMS+ours, c.PeerMS+theirs
	c.Ratio = c.ConvtuneMS / c.PeerMS
}

// loadPeers has each peer load the network and run it once.
func (b *Bench) loadPeers(peers *Peers, sizes []Tensor) (all []Comparison, failures error) {
	for _, runtime := range peers.Runtimes {
		p, c := peer{peers, runtime}, Comparison{Peer: runtime}
		var err error
		if c.Version, err = p.load(b.Model, b.Threads, sizes); err == nil {
			_, err = b.compare(p, &c)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", runtime, err))
			continue
		}
		all = append(all, c)
	}
	return all, failures
}

// compare runs the peer on b's inputs, notes how its outputs differ, and returns its time.
func (b *Bench) compare(p peer, c *Comparison) (ms float64, err error) {
	if err := p.feed(b.network.Inputs, b.inputs); err != nil {
		return 0, err
	}
	times, err := p.time(1)
	if err != nil {
		return 0, err
	}
	theirs, err := p.outputs(b.network.Outputs)
	if err != nil {
		return 0, err
	}
	for i, out := range b.network.Outputs {
		if miss := difference(b.outputs[i], theirs[i]); miss >= c.Error {
			c.Error, c.Output = miss, out.Name
		}
	}
	return times[0], nil
}

// difference returns the largest between two tensors, over the second's largest value.
// It is 1 if their sizes differ, or if only one has a NaN or an infinity.
func difference(ours, theirs network.Tensor) float64 {
	if !slices.Equal(ours.Shape, theirs.Shape) {
		return 1
	}
	miss, largest := 0.0, 0.01 // below that, the absolute error of a Sigmoid or a sum is all that shows
	for i := range vector.Size(ours.Shape) {
		switch x, y := ours.Element(i), theirs.Element(i); {
		case !math.IsNaN(x-y) && !math.IsInf(x-y, 0):
			miss, largest = max(miss, math.Abs(x-y)), max(largest, math.Abs(y))
		case x != y && (!math.IsNaN(x) || !math.IsNaN(y)):
			return 1
		}
	}
	return miss / largest
}
