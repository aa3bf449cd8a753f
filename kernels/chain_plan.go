package kernels

import (
	"cmp"
	"iter"
	"slices"

	"github.com/convtune/convtune/conv"
)

// This file decides which layers to chain, and the size of their bands.

// These costs are in the time of a multiply-add at the core's peak.
const (
	outputCost = 8      // of starting and storing a sum
	copyCost   = 4      // of keeping a float for the next band
	weightCost = 4      // of reading a weight again for each band
	callCost   = 10_000 // of starting a layer on a band
	l3Cost     = 4      // of writing and reading a float that L2 cannot hold
	memoryCost = 16     // or L3 either
	sharedCost = 32     // or that passes between cores, which may not even share L3
)

// traffic returns the cost of each float among so many.
func (c caches) traffic(floats float64) float64 {
	switch {
	case floats > float64(c.l3):
		return memoryCost
	case floats > float64(c.l2):
		return l3Cost
	}
	return 0
}

// between returns the cost of each float of a tensor between two layers that are not chained.
func (c caches) between(floats float64, threads int) float64 {
	if threads > 1 {
		return sharedCost
	}
	return c.traffic(floats)
}

// idle returns how long threads wait for the slowest, as a share of so many equal pieces of work.
func idle(pieces, threads int) float64 { return float64(roundUp(pieces, threads))/float64(pieces) - 1 }

// room returns the share of the caches that a layer can count on. It is less if tuning has chosen a smaller band.
func (l *Layer) room() float64 { return min(float64(cmp.Or(l.Backend.sizes.band, 100))/100, 1) }

// cut is a chain of the layers from first up to end.
type cut struct {
	first, end int
	band
	gain float64 // of this chain and the best ones before it
}

// cutChains returns the chains that together gain the most.
func (c caches) cutChains(layers []Layer, threads int) (cuts []cut) {
	best := make([]cut, len(layers)+1) // for the layers up to each end
	for end := 2; end <= len(layers); end++ {
		best[end] = best[end-1]
		s := &layers[end-1].Shape
		if c.between(float64(s.InputLen()), threads) == 0 {
			continue
		}
		for strips := 1; strips == 1 || strips*16 <= s.OutW(); strips += (strips + 1) / 2 {
			for rows := 1; rows < 2*s.OutH() && rows <= 32; rows *= 2 {
				b := band{min(rows, s.OutH()), ceilDiv(s.OutW(), strips)}
				for first, gain := range c.gains(layers[:end], b, threads) {
					if gain += best[first].gain; gain > best[end].gain {
						best[end] = cut{first, end, b, gain}
					}
				}
			}
		}
	}
	for last := best[len(layers)]; last.gain > 0; last = best[last.first] {
		cuts = append(cuts, last)
	}
	slices.Reverse(cuts)
	return cuts
}

// gains yields the first layer and the gain of each chain that ends with the last layer.
func (c caches) gains(layers []Layer, b band, threads int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		last := len(layers) - 1
		s := &layers[last].Shape
		strips, down := ceilDiv(s.OutW(), b.cols), ceilDiv(s.OutH(), b.rows)
		if !layers[last].Backend.IsDirect() {
			return
		}
		bands, waiting := float64(s.N*strips*down), max(idle(s.N*strips*down, threads), idle(s.N*strips*s.OutH(), threads))
		again := func(s *conv.Shape) float64 {
			return bands*(callCost+weightCost*float64(s.WeightLen())) + waiting*s.MACs()
		}
		// Of a layer's output: the size of a strip's first band, and the rows that each later one adds.
		size, step := b, float64(b.rows)
		gain, linked, held, room := -again(s), 0.0, 0.0, layers[last].room()
		for i := last - 1; i >= max(last+1-maxChain, 0) && layers[i].Backend.IsDirect(); i-- {
			y, x := axesOf(s)
			shared := max(y.receptiveField(span{0, 1}).len()-y.stride, 0)
			size = band{y.receptiveField(span{0, size.rows}).len(), min(x.receptiveField(span{0, size.cols}).len(), x.in)}
			step *= float64(y.stride) / float64(y.upsampling)
			s = &layers[i].Shape
			row, whole := float64(size.cols*s.M), float64(s.OutputLen())
			twice := max(float64(s.N*strips*y.in)*row-whole, 0) + float64(threads-1)*max(float64(size.rows)-step, 0)*row
			gain += whole*c.between(whole, threads) - again(s) - twice*(outputCost+s.MACs()/whole)
			if down > 1 {
				gain -= bands * float64(shared) * row * copyCost
			}
			linked, held, room = linked+whole, held+min(step+float64(shared), float64(y.in))*row, min(room, layers[i].room())
			if !yield(i, gain-linked*c.traffic(held/room)) {
				return
			}
		}
	}
}
