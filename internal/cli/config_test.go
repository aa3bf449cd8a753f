package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// withConfig runs a command with flags of several kinds, and returns what it saw.
func withConfig(t *testing.T, config string, args ...string) (seen string, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := &cobra.Command{Args: cobra.MinimumNArgs(1)}
	seed, setup := cmd.Flags().Uint64("seed", 0, ""), cmd.Flags().Bool("include-setup", false, "")
	workers, cores := cmd.Flags().StringArray("worker", nil, ""), cmd.Flags().String("cores", "", "")
	cmd.RunE = func(_ *cobra.Command, shapes []string) error {
		seen = fmt.Sprintf("%d %t %q %s %q", *seed, *setup, *workers, *cores, shapes)
		return nil
	}
	cmd.SetArgs(append(args, "--config", path))
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	err = configurable(cmd, "shapes").Execute()
	return seen, err
}

func TestConfigSetsFlagsUnlessTheCommandLineDoes(t *testing.T) {
	const config = `{"seed": 18446744073709551615, "include_setup": true, "worker": ["a,b", "c"], "cores": [0, 2], "shapes": "net:x"}`
	for args, want := range map[string]string{
		"":                          `18446744073709551615 true ["a,b" "c"] 0,2 ["net:x"]`,
		"net:y --seed 3 --worker d": `3 true ["d"] 0,2 ["net:y"]`,
	} {
		if got, err := withConfig(t, config, strings.Fields(args)...); got != want || err != nil {
			t.Errorf("with %q: got %s and error %v, want %s", args, got, err, want)
		}
	}
}

func TestBadConfigNamesTheCause(t *testing.T) {
	for config, want := range map[string]string{
		`{"sed": 1}`:          `"sed": the command has no such option`,
		`{"seed": "many"}`:    `"seed": invalid argument`,
		`{"seed": null}`:      "must be text",
		`{"config": "again"}`: "no such option",
		"{\n\"seed\": 1,\n}":  "line 3",
		`{} {}`:               "line 1",
		`[1]`:                 "one object",
		`{}`:                  "at least 1 arg",
	} {
		if _, err := withConfig(t, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v, want %q", config, err, want)
		}
	}
}
