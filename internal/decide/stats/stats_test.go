package stats

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

func TestMedian(t *testing.T) {
	values := []float64{9, 1, 4, 2}
	if even, odd, one := Median(values), Median(values[:3]), Median(values[:1]); even != 3 || odd != 4 || one != 9 {
		t.Errorf("medians are %v, %v and %v, want 3, 4 and 9", even, odd, one)
	}
	if values[0] != 9 {
		t.Errorf("the values were reordered: %v", values)
	}
}

func result(status profile.Status, us float64) profile.Measurement {
	return profile.Measurement{Backend: "a", Status: status, TimeUS: us}
}

func TestMergeMeasurements(t *testing.T) {
	type repeats = []profile.Measurement
	ok := func(us float64) profile.Measurement { return result(profile.OK, us) }
	bound := func(us float64) profile.Measurement { return result(profile.LowerBound, us) }
	wrong, untried := result(profile.Wrong, 0), result(profile.TooLarge, 0)
	for name, tt := range map[string]struct {
		repeats repeats
		want    profile.Measurement
	}{
		"odd count":              {repeats{ok(9), ok(1), ok(2)}, ok(2)},
		"even count":             {repeats{ok(1), ok(3)}, ok(2)},
		"a time beats bounds":    {repeats{bound(1), bound(2), ok(7)}, ok(7)},
		"bounds alone":           {repeats{bound(1), bound(3)}, bound(2)},
		"half fail":              {repeats{ok(1), wrong}, wrong},
		"most work":              {repeats{ok(1), wrong, ok(3)}, ok(2)},
		"not tried is no result": {repeats{untried, untried, ok(5)}, ok(5)},
		"never tried":            {repeats{untried}, untried},
		"unusable times":         {repeats{ok(0), ok(math.NaN()), ok(math.Inf(1)), ok(5)}, ok(5)},
	} {
		for range 2 {
			if got := MergeMeasurements(tt.repeats); !slices.Equal(got, repeats{tt.want}) {
				t.Errorf("%s: %v merge to %v, want %v", name, tt.repeats, got, tt.want)
			}
			slices.Reverse(tt.repeats)
		}
	}
}

func shape(channels int) conv.Shape {
	return testutil.Must(conv.Shape{C: channels, H: 8, W: 8, M: 8, KH: 1, KW: 1}.Normalize())
}

func TestMergeKeepsOrderAndLabels(t *testing.T) {
	samples := []profile.Sample{
		{Shape: shape(2), Network: "first", Measurements: []profile.Measurement{result(profile.OK, 1)}},
		{Shape: shape(1)},
		{Shape: shape(2), Network: "second", Measurements: []profile.Measurement{result(profile.OK, 3)}},
	}
	got := Merge(samples)
	if len(got) != 2 || got[0].Network != "first" || got[0].Measurements[0].TimeUS != 2 || got[1].Shape != shape(1) {
		t.Errorf("merged to %+v", got)
	}
	if samples[0].Measurements[0].TimeUS != 1 {
		t.Error("the input changed")
	}
}

func TestHeldOutShapesAreThoseThatStoresHaveMarked(t *testing.T) {
	var got []int
	for channels := 1; channels <= 30; channels++ {
		if HeldOut(shape(channels)) {
			got = append(got, channels)
		}
	}
	if want := []int{4, 5, 12, 13, 15, 25}; !slices.Equal(got, want) {
		t.Errorf("held out %v channels, want %v", got, want)
	}
}

func TestHeldOutNetworks(t *testing.T) {
	for count, want := range map[int]int{0: 0, 2: 0, 3: 1, 8: 1, 15: 3} {
		var names []string
		for i := range 2 * count {
			names = append(names, fmt.Sprint("net", i%count))
		}
		got := HeldOutNetworks(names)
		slices.Reverse(names)
		if again := HeldOutNetworks(names); len(got) != want || !slices.Equal(got, again) {
			t.Errorf("of %d networks, held out %v and then %v, want the same %d", count, got, again, want)
		}
	}
}
