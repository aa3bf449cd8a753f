package refine

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/measure"
	"github.com/convtune/convtune/internal/servertest"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

const here = servertest.Profile

// bench is a refiner whose times are made up. The stored model always says blocked.
type bench struct {
	*refiner
	t        *testing.T
	traffic  map[conv.Shape]uint64
	measured []conv.Shape
	notes    []string
}

func newBench(t *testing.T, nativeWins func(measure.Job) bool) *bench {
	b := &bench{t: t, traffic: map[conv.Shape]uint64{}}
	b.refiner = &refiner{Config: Config{
		Store: servertest.Store(t), MaxMACs: 1e8, PerHour: time.Hour,
		Traffic: func(string) map[conv.Shape]uint64 { return b.traffic },
		Note:    func(text string) { b.notes = append(b.notes, text) },
	}}
	b.measure = func(_ context.Context, job measure.Job) (profile.Sample, error) {
		b.measured = append(b.measured, job.Shape)
		s := servertest.Sample(job.Shape, 100, 200)
		if nativeWins(job) {
			s = servertest.Sample(job.Shape, 200, 100)
		}
		s.HeldOut = job.HeldOut
		return s, nil
	}
	return b
}

func always(measure.Job) bool { return true }

func (b *bench) ask(channels int, hits uint64) conv.Shape {
	s, _ := conv.Shape{C: channels, H: 8, W: 8, M: 8, KH: 1, KW: 1}.Normalize()
	b.traffic[s] = hits
	return s
}

// settle works until there is nothing to do, and returns the profile.
func (b *bench) settle() *snapshot.Profile {
	b.t.Helper()
	for {
		busy, err := b.step(b.t.Context(), here)
		if err != nil {
			b.t.Fatal(err)
		}
		if from, err := b.resolver(here); err != nil {
			b.t.Fatal(err)
		} else if !busy {
			return from.Profile
		}
	}
}

func TestOrderIsTrafficTimesExpectedRegret(t *testing.T) {
	b := newBench(t, always)
	var narrow model.Test
	if err := narrow.UnmarshalText([]byte("cin <= 10")); err != nil {
		t.Fatal(err)
	}
	ranking := []string{"blocked", "native"}
	m, err := model.New(model.Spec{
		Info:  servertest.Model(t, ranking...).Info(),
		Nodes: []model.Node{{If: narrow, Then: 1, Else: 2}, {Ranking: ranking, Regret: 1.44}, {Ranking: ranking, Regret: 1.02}},
	})
	if err != nil {
		t.Fatal(err)
	}
	servertest.Update(t, b.Store, func(tx *store.Tx) error { return tx.SetModel(here, m) })
	want := []conv.Shape{b.ask(20, 1000), b.ask(1, 10), b.ask(21, 100), b.ask(2, 1)}
	b.ask(1_000_000, 1e6) // too large
	b.traffic[servertest.Shape(t, servertest.Measured)] = 1e6
	b.traffic[servertest.Shape(t, servertest.Pinned)] = 1e6

	p := b.settle()
	if !slices.Equal(b.measured, want) {
		t.Errorf("measured %v, want %v", b.measured, want)
	}
	if p.Measured.Len() != 1+len(want) {
		t.Errorf("the profile has %d shapes", p.Measured.Len())
	}
}

func TestPromotion(t *testing.T) {
	for _, tt := range []struct {
		name       string
		nativeWins func(measure.Job) bool
		note, want string
	}{
		{"a better model is promoted", always, "promoted", "native"},
		{"one that fails on new shapes is not", func(job measure.Job) bool { return !job.HeldOut }, "kept", "blocked"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := newBench(t, tt.nativeWins)
			for c := range minFresh {
				b.ask(c+1, 1)
			}
			p := b.settle()
			if got := p.Model.Select(servertest.Shape(t, servertest.Unseen)); got != tt.want || len(b.notes) != 1 || !strings.HasPrefix(b.notes[0], tt.note) {
				t.Errorf("the model picks %s after %q, want %s", got, b.notes, tt.want)
			}
			if want := 1 + minFresh + judgeCount; p.Measured.Len() != want {
				t.Errorf("the profile has %d shapes, want %d", p.Measured.Len(), want)
			}
		})
	}
}

func TestAModelTrainedMeanwhileStays(t *testing.T) {
	var b *bench
	theirs := servertest.Model(t, "native", "blocked")
	b = newBench(t, func(measure.Job) bool {
		if len(b.measured) == minFresh+1 {
			servertest.Update(t, b.Store, func(tx *store.Tx) error { return tx.SetModel(here, theirs) })
		}
		return true
	})
	for c := range minFresh {
		b.ask(c+1, 1)
	}
	if p := b.settle(); p.Model.Version() != theirs.Version() {
		t.Errorf("the model was replaced: %q", b.notes)
	}
}

func TestWorkStopsWithTheAllowance(t *testing.T) {
	b := newBench(t, func(measure.Job) bool { time.Sleep(20 * time.Millisecond); return true })
	b.PerHour = time.Millisecond
	b.ask(1, 1)
	b.ask(2, 1)
	if b.settle(); len(b.measured) != 1 {
		t.Errorf("measured %d shapes, want 1", len(b.measured))
	}

	start := time.Now()
	a := allowance{since: start, spent: 25 * time.Minute}
	for hour, want := range []float64{-15, -5, 5, 10} {
		if got := a.left(start.Add(time.Duration(hour)*time.Hour), 10*time.Minute); got.Minutes() != want {
			t.Errorf("in hour %d, %v is left, want %v minutes", hour, got, want)
		}
	}
}
