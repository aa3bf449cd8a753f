package train

import (
	"slices"
	"testing"
)

func TestSyntheticRowsInheritOnlyLargeSlowdowns(t *testing.T) {
	parent := &row{cells: []cell{{timed, 500}, {timed, 150}, {timed, 10}, {}}}
	estimates := map[*row][]cell{parent: {{timed, 100}, {timed, 100}, {timed, 100}, {}}}
	r := &row{cells: []cell{{timed, 20}, {timed, 20}, {timed, 20}, {}}}
	inheritOutliers([]*row{r}, []*row{parent}, estimates)
	if want := []cell{{timed, 100}, {timed, 20}, {timed, 20}, {}}; !slices.Equal(r.cells, want) {
		t.Errorf("got %v, want %v", r.cells, want)
	}
}
