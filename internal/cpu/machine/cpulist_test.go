package machine

import (
	"fmt"
	"testing"
)

func TestParseCores(t *testing.T) {
	if cpus, err := ParseCores("6, 0,2-4,3\n"); err != nil || fmt.Sprint(cpus) != "[0 2 3 4 6]" {
		t.Errorf("got %v, %v", cpus, err)
	}
	for _, list := range []string{"", "1,", "-1", "3-2", "1--2", "a", "0-99999999999"} {
		if cpus, err := ParseCores(list); err == nil {
			t.Errorf("%q gave %v, want an error", list, cpus)
		}
	}
}

func TestFormatCores(t *testing.T) {
	if got := formatCores([]int{0, 2, 3, 4, 6, 8, 9}); got != "0,2-4,6,8-9" {
		t.Errorf("got %s", got)
	}
}
