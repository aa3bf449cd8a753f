package fleet

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

func TestOrderContinuesTheNamedProfile(t *testing.T) {
	c := testCoordinator(t, 1)
	own := profile.Settings{Threads: 4, Layout: conv.NHWC, DType: profile.Float32}
	c.RunSpec.Settings = own
	first := testutil.Must(newRunSpec(tuner.Config{Profile: "mine", Threads: 4, Layout: new(conv.NHWC)}, testutil.Must(c.Store.Lookup("mine"))))
	testutil.Must((&progress{Coordinator: c}).admit(testClass("cpu", "1"), idle))

	again := testutil.Must(newRunSpec(tuner.Config{Profile: "mine"}, testutil.Must(c.Store.Lookup("mine"))))
	if pool := again.Apply(measure.Plan{}); pool.Settings != own || pool.Profile != "mine" || !slices.Equal(pool.Backends, []string{"a", "b"}) {
		t.Errorf("an agent would open %+v", pool)
	}
	if runID(first, c.Jobs, nil) != runID(again, c.Jobs, nil) {
		t.Error("a restarted coordinator would drop the results that wait for it")
	}

	chosen := testutil.Must(newRunSpec(tuner.Config{Profile: "mine", Backends: []string{"c"}}, testutil.Must(c.Store.Lookup("mine"))))
	if pool := chosen.Apply(measure.Plan{}); !reflect.DeepEqual(pool, measure.Plan{Settings: own, Backends: []string{"c"}}) {
		t.Errorf("with backends given, an agent would open %+v", pool)
	}
	if _, err := newRunSpec(tuner.Config{Profile: "mine", Threads: 2}, testutil.Must(c.Store.Lookup("mine"))); !errors.Is(err, snapshot.ErrMismatch) {
		t.Errorf("other settings gave %v", err)
	}
}
