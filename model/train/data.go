package train

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// state is what is known of one backend on one shape.
type state uint8

const (
	untimed  state = iota // it has neither won nor lost
	tooLarge              // not tried, because of its size
	unlisted              // refused or slower than a similar backend; see [profile.Backend.Sparse]
	refused               // though its declared rule allows the shape
	failed                // wrong, crashed or hung: worse than slow
	bounded               // stopped early: the time is a lower bound
	timed
)

type cell struct {
	state state
	us    float64
}

func (c cell) hasTime() bool { return c.state >= bounded }

func (c cell) cannotRun() bool { return c.state == refused || c.state == failed }

// row is everything measured on one shape, on which some backend was timed.
type row struct {
	shape         profile.Shape
	terms         features.Values
	key           uint64              // a hash of the shape: a fixed order that is as good as random
	cells         []cell              // by backend
	best          int                 // of the cells; -1 if only backends that the model leaves out were timed
	winner        profile.Measurement // of all, which may be a backend that the model leaves out
	defaultChoice string              // the backend that the default rule picks
	byDefault     cell
	networks      []string
	count         int
	heldOut       bool
}

func (r *row) hasWinner() bool { return r.winner.Status == profile.OK }
func (r *row) hasBest() bool   { return r.best >= 0 }

// newRows merges the samples of each shape and drops shapes without a time.
// The result does not depend on the order of samples.
func newRows(info model.Info, samples []profile.Sample) ([]*row, error) {
	op, byShape := operator.For(info.Operator), map[profile.Shape][]*profile.Sample{}
	for i := range samples {
		shape, err := op.Normalize(samples[i].Key())
		if err != nil {
			return nil, fmt.Errorf("sample %d: %w", i+1, err)
		}
		for _, m := range samples[i].Measurements {
			if m.Status == "" && m.TimeUS != 0 {
				return nil, fmt.Errorf("sample %d: %s has a time but no status; set it to profile.OK", i+1, m.Backend)
			}
		}
		byShape[shape] = append(byShape[shape], &samples[i])
	}
	var rows []*row
	for shape, same := range byShape {
		if r := newRow(op, shape, info.Backends, same); r.hasWinner() {
			rows = append(rows, r)
		}
	}
	if !slices.ContainsFunc(rows, (*row).hasBest) {
		return nil, ErrNoData
	}
	slices.SortFunc(rows, func(a, b *row) int { return cmp.Compare(a.key, b.key) })
	return rows, nil
}

func newRow(op operator.Operator, shape profile.Shape, backends []profile.Backend, samples []*profile.Sample) *row {
	r := &row{shape: shape, terms: op.Terms().Of(shape), key: hash(shape.String()), best: -1}
	var merged profile.Sample
	for _, s := range samples {
		merged.Measurements = append(merged.Measurements, s.Measurements...)
		r.defaultChoice = max(r.defaultChoice, s.Default)
		r.heldOut = r.heldOut || s.HeldOut
		r.count += s.Count
		if s.Network != "" && !slices.Contains(r.networks, s.Network) {
			r.networks = append(r.networks, s.Network)
		}
	}
	slices.Sort(r.networks)
	merged.Measurements = stats.MergeMeasurements(merged.Measurements)
	r.winner, _ = profile.Sample{Measurements: slices.DeleteFunc(slices.Clone(merged.Measurements), func(m profile.Measurement) bool { return !stats.HasMedian(m) })}.Best()
	byDefault, _ := merged.Of(r.defaultChoice)
	r.cells, r.byDefault = make([]cell, len(backends)), newCell(byDefault)
	for b, backend := range backends {
		m, _ := merged.Of(backend.Name)
		if r.cells[b] = newCell(m); backend.Sparse && r.cells[b].state == refused {
			r.cells[b].state = unlisted
		}
		if c := r.cells[b]; c.state == timed && (r.best < 0 || c.us < r.cells[r.best].us) {
			r.best = b
		}
	}
	return r
}

func newCell(m profile.Measurement) cell {
	switch {
	case stats.HasMedian(m):
		return cell{timed, m.TimeUS}
	case stats.HasTime(m):
		return cell{bounded, m.TimeUS}
	case m.Status == profile.TooLarge:
		return cell{state: tooLarge}
	case m.Status == profile.Unsupported:
		return cell{state: refused}
	case m.Status.Failed():
		return cell{state: failed}
	}
	return cell{}
}

func hash(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:])
}

// partition returns the items for which pass holds, and the others.
func partition[T any](items []T, pass func(T) bool) (yes, no []T) {
	both := make([]T, len(items))
	front, back := 0, len(items)
	for _, item := range items {
		if pass(item) {
			both[front] = item
			front++
		} else {
			back--
			both[back] = item
		}
	}
	slices.Reverse(both[front:])
	return both[:front:front], both[front:]
}

// first returns up to n items. Of rows, that is a random sample.
func first[T any](items []T, n int) []T { return items[:min(n, len(items))] }

// upTo returns 0, 1, ..., n-1.
func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// digits rounds x to n significant digits.
func digits(x float64, n int) float64 {
	if x == 0 {
		return 0
	}
	shift := n - 1 - int(math.Floor(math.Log10(math.Abs(x))))
	if shift < 0 {
		return math.Round(x/math.Pow10(-shift)) * math.Pow10(-shift)
	}
	return math.Round(x*math.Pow10(shift)) / math.Pow10(shift)
}

// between returns a short number in [low, high), as near the middle as it can.
func between(low, high float64) float64 {
	if low == math.Trunc(low) && high <= low+1 {
		return low
	}
	middle := math.Sqrt(low * high)
	for n := 1; n < 15; n++ {
		if x := digits(middle, n); low <= x && x < high {
			return x
		}
	}
	return low
}
