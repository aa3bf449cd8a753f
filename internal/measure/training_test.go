package measure

import (
	"testing"
	"time"

	"github.com/convtune/convtune/profile"
)

func TestTrainingReserve(t *testing.T) {
	for _, tt := range []struct {
		budget        time.Duration
		shapes, cores int
		want          time.Duration
	}{
		{time.Minute, 0, 1, 0},
		{time.Minute, 500, 1, 0},
		{time.Minute, 2000, 1, 15400 * time.Millisecond},
		{time.Minute, 2000, 2, 3200 * time.Millisecond},
		{time.Minute, 2000, 64, 3200 * time.Millisecond},
		{time.Minute, 20_000, 2, 12200 * time.Millisecond},
		{time.Minute, 1_000_000, 2, 45 * time.Second},
		{-time.Second, 2000, 1, 0},
	} {
		if got := trainingReserve(tt.budget, tt.shapes, tt.cores); got != tt.want {
			t.Errorf("%v for %d shapes on %d cores: reserved %v, want %v", tt.budget, tt.shapes, tt.cores, got, tt.want)
		}
	}
}

func TestMeasuringEndsInTimeToTrain(t *testing.T) {
	start := time.Now().Add(-30 * time.Minute)
	a := &agenda{start: start, deadline: start.Add(time.Hour), queue: []task{{purpose: discovery}}}
	if a.timeIsUp() {
		t.Error("an empty profile has no time left half way through its budget")
	}
	a.known, a.samples = 5_000_000, make([]profile.Sample, 1)
	if _, ok := a.next(); ok {
		t.Error("a profile that needs the rest of the budget for training measures on")
	}
}

func TestThePauseForTheGuideIsASmallShareOfAnyRun(t *testing.T) {
	for _, budget := range []time.Duration{16 * time.Second, time.Minute, 5 * time.Minute, 24 * time.Hour} {
		rows := guideRows(budget)
		// The guide has no trial, so it takes one core what a full training takes two.
		if pause := trainingTime(rows, 2); rows < minGuideRows || pause > budget/14 {
			t.Errorf("a run of %v pauses for %v to train on %d shapes", budget, pause, rows)
		}
	}
}
