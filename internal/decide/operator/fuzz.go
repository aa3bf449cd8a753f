package operator

import (
	"cmp"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

const (
	defaultWork, maxWork = 2e9, profile.FieldLimit
	// choices is the most values that a field can have and be taken for a choice, not a size.
	choices    = 8
	plainTries = 20 // draws that are taken as they come, or not at all
	maxTries   = 2000
	maxRepairs = 60
)

// fieldFuzzer draws the shapes of a declared operator. It uses integers only, so a
// seed gives the same shapes on every platform.
type fieldFuzzer struct {
	*declared
	random stats.Rand
	ranges []profile.Field
	work   profile.Field
	seen   map[profile.Shape]bool
}

func (d *declared) Fuzzer(seed uint64, bounds string) (Fuzzer, error) {
	f := &fieldFuzzer{
		declared: d, random: stats.Rand{Rand: rand.New(rand.NewPCG(seed, 0))}, ranges: slices.Clone(d.declaration.Fields),
		work: profile.Field{Name: "work", Min: 1, Max: defaultWork}, seen: map[profile.Shape]bool{},
	}
	for item := range strings.FieldsFuncSeq(bounds, func(r rune) bool { return r == ',' }) {
		name, span, _ := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		limited, limits := &f.work, profile.Field{Min: 1, Max: maxWork}
		if i := slices.Index(d.names, name); i >= 0 {
			limited, limits = &f.ranges[i], f.ranges[i]
		} else if name != "work" {
			return nil, d.explain(fmt.Errorf("bound %.40q: the name must be work, or a field's", item))
		}
		var err error
		if limited.Min, limited.Max, err = text.ParseRange(span, limits.Min, limits.Max); err != nil {
			return nil, fmt.Errorf("bound %.40q: %w", item, err)
		}
	}
	probe := *f
	probe.random, probe.seen = stats.Rand{Rand: rand.New(rand.NewPCG(0, 0))}, map[profile.Shape]bool{}
	if _, err := probe.Next(); err != nil {
		return nil, fmt.Errorf("found no valid shape within the bounds %s", f.describe())
	}
	return f, nil
}

func (f *fieldFuzzer) Next() (profile.Shape, error) {
	return f.find(f.work, func() []int {
		values := make([]int, len(f.ranges))
		for i, r := range f.ranges {
			// Like fields are often equal, as a height and a width are.
			if values[i] = f.draw(r); i > 0 && r.Min == f.ranges[i-1].Min && r.Max == f.ranges[i-1].Max && r.Max-r.Min > 1 && f.random.Chance(30) {
				values[i] = values[i-1]
			}
		}
		return values
	})
}

func (f *fieldFuzzer) Near(s profile.Shape) (profile.Shape, error) {
	work := f.work
	if work.Max == defaultWork {
		work.Max = max(work.Max, int(min(2*f.Work(s), maxWork)))
	}
	f.seen[s] = true
	return f.find(work, func() []int { return f.perturb(s.Values()) })
}

// draw favours the sizes at which kernels change their ways: small ones, powers of two, and those just beside one.
func (f *fieldFuzzer) draw(r profile.Field) int {
	if r.Max-r.Min < choices || r.Min < 0 {
		return r.Min + f.random.IntN(r.Max-r.Min+1)
	}
	v := f.random.LogUniform(r.Min, r.Max)
	switch power := 1 << bits.Len(uint(v)) / 2; f.random.IntN(10) {
	case 0:
		v = r.Min + f.random.IntN(choices)
	case 1, 2:
		v = f.random.OneOf(power, 2*power)
	case 3:
		v = f.random.OneOf(power, 2*power) + f.random.OneOf(-1, 1)
	case 4:
		v = stats.RoundTo(v, 8)
	}
	return min(max(v, r.Min), r.Max)
}

func (f *fieldFuzzer) find(work profile.Field, draw func() []int) (profile.Shape, error) {
	for try := range maxTries {
		values := draw()
		for i, r := range f.ranges {
			values[i] = min(max(values[i], r.Min), r.Max)
		}
		fits := f.fits(values, work)
		for repairs := 0; !fits && try >= plainTries && repairs < maxRepairs; repairs++ {
			f.repair(values, work)
			fits = f.fits(values, work)
		}
		if !fits {
			continue
		}
		if s := profile.NewFields(f.names, values); !f.seen[s] {
			f.seen[s] = true
			return s, nil
		}
	}
	return nil, fmt.Errorf("%w: found %d valid ones within %s", fuzzer.ErrExhausted, len(f.seen), f.describe())
}

func (f *fieldFuzzer) describe() string { return FormatRanges(append(slices.Clip(f.ranges), f.work)) }

func (f *fieldFuzzer) fits(values []int, work profile.Field) bool {
	_, broken := f.broken(values)
	w := f.workOf(values)
	return !broken && int64(work.Min) <= w && w <= int64(work.Max)
}

// repair changes one field of a condition that is not met, or else of the work. Rules
// mostly ask for equal sizes or for multiples, which a plain draw seldom gives.
func (f *fieldFuzzer) repair(values []int, work profile.Field) {
	condition, broken := f.broken(values)
	var named []int
	for name := range cmp.Or(condition, f.declared.work).Names() {
		named = append(named, slices.IndexFunc(f.scope.Variables, func(v expr.Variable) bool { return v.Name == name }))
	}
	if named == nil {
		return
	}
	i, other := f.random.OneOf(named...), values[f.random.OneOf(named...)]
	switch {
	case broken:
		values[i] = f.random.OneOf(f.draw(f.ranges[i]), other, stats.RoundTo(values[i], max(other, 1)), stats.RoundTo(values[i], 1<<f.random.IntN(8)))
	case f.workOf(values) > int64(work.Max):
		values[i] /= 2
	default:
		values[i] = 2*values[i] + 1
	}
	values[i] = min(max(values[i], f.ranges[i].Min), f.ranges[i].Max)
}

// perturb changes the sizes among some values by up to a factor of two.
func (f *fieldFuzzer) perturb(values []int) []int {
	for i, r := range f.ranges {
		if r.Max-r.Min >= choices && values[i] >= choices/2 && f.random.Chance(60) { // a smaller value may well be a kind
			values[i] = f.random.Resize(values[i])
		}
	}
	return values
}
