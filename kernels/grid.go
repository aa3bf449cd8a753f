package kernels

import "cmp"

// partition divides a length into near-equal pieces, at multiples of a unit.
type partition struct{ length, unit, pieces int }

// newPartition makes pieces of at most the given number of units.
func newPartition(length, unit, maxUnits int) partition {
	return partition{length, unit, ceilDiv(ceilDiv(length, unit), max(maxUnits, 1))}
}

func (c partition) units() int { return ceilDiv(c.length, c.unit) }

// longest is the most that a piece can span, in whole units.
func (c partition) longest() int { return ceilDiv(c.units(), c.pieces) * c.unit }

// take returns the piece that the last digit of task names, and the other digits.
func (c partition) take(task int) (span, int) {
	if c.pieces == 1 {
		return span{0, c.length}, task
	}
	i, units := task%c.pieces, c.units()
	return span{i * units / c.pieces * c.unit, min((i+1)*units/c.pieces*c.unit, c.length)}, task / c.pieces
}

// grid divides the output into tasks: a window of pixels that suits the cache,
// by a part of the output channels.
type grid struct {
	images, rows, cols, parts partition
	image, row, col           int // where it starts
}

// newGrid makes windows of about size cells, each of the given height and width.
// They span whole rows unless that leaves fewer than minRows, and then several images.
func newGrid(p *problem, height, width, size, minRows int, parts partition) grid {
	length := cmp.Or(p.strip.cols, p.x.out)
	down, across := ceilDiv(p.y.out, height), ceilDiv(length, width)
	cols := newPartition(length, width, size/min(minRows, down))
	return grid{
		images: newPartition(p.images, 1, size/(down*across)),
		rows:   newPartition(p.y.out, height, size/(cols.longest()/width)),
		cols:   cols,
		parts:  parts,
	}
}

// share cuts further until the threads can take equal numbers of tasks, or so
// many that it doesn't matter. Cutting channels makes each thread read the whole
// input, and cutting pixels all the weights, so the caller says which is cheaper.
func (g grid) share(threads int, channelsFirst bool) grid {
	order := []*partition{&g.images, &g.rows, &g.cols, &g.parts}
	if channelsFirst {
		order = []*partition{&g.parts, &g.images, &g.rows, &g.cols}
	}
	for _, c := range order {
		for g.tasks()%threads != 0 && g.tasks() < 16*threads && c.pieces < c.units() {
			c.pieces++
		}
	}
	return g
}

// refine halves the pieces of one of g's partitions, down to minUnits, until each
// thread has several tasks. A fast thread can then relieve a slow one.
func (g *grid) refine(c *partition, threads, minUnits int) {
	for threads > 1 && g.tasks() < 6*threads && 2*c.pieces*minUnits <= c.units() {
		c.pieces *= 2
	}
}

func (g *grid) tasks() int { return g.images.pieces * g.rows.pieces * g.cols.pieces * g.parts.pieces }

// at returns a task's window, with no channels yet, and its part.
func (g *grid) at(task int) (window box, part span) {
	part, task = g.parts.take(task)
	cols, task := g.cols.take(task)
	rows, task := g.rows.take(task)
	images, _ := g.images.take(task)
	return box{images: images.plus(g.image), rows: rows.plus(g.row), cols: cols.plus(g.col)}, part
}

// over returns the grid that covers only b, with windows no larger than g's.
func (g *grid) over(b box) grid {
	cut := func(c *partition, s span) partition { return newPartition(s.len(), c.unit, c.longest()/c.unit) }
	return grid{cut(&g.images, b.images), cut(&g.rows, b.rows), cut(&g.cols, b.cols), g.parts, b.images.lo, b.rows.lo, b.cols.lo}
}

// largest returns a box that no window exceeds.
func (g *grid) largest() box {
	return box{images: span{0, g.images.longest()}, rows: span{0, g.rows.longest()}, cols: span{0, g.cols.longest()}}
}
