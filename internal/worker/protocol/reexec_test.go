package protocol

import (
	"errors"
	"os/exec"
	"strings"
	"testing"
)

var complain = Reexec("complain", func(args []string) error { return errors.New(strings.Join(args, "+")) })

func TestTheChildGetsItsArgumentsAndReportsItsError(t *testing.T) {
	output, err := exec.Command(complain[0], append(complain[1:], "a", "b")...).CombinedOutput()
	if string(output) != "a+b\n" || err == nil {
		t.Errorf("got %q and %v", output, err)
	}
}
