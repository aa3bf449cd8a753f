//go:build integration

package fleet

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

// documentedPermissions returns the server configuration that the manual gives.
func documentedPermissions() string {
	manual := string(testutil.Must(os.ReadFile("../../../docs/fleet.md")))
	config, _, _ := strings.Cut(manual[strings.Index(manual, "coordinator_permissions ="):], "```")
	return config
}

// runAsUsers has an agent leave in mid-batch and another finish, which takes every
// permission. It returns the first error of any process.
func runAsUsers(t *testing.T, config string) error {
	h := newHarness(t, 100, config)
	pause, paused, _ := pauseAt(1)
	errs := make(chan error, 4)
	start := func(user string, run func() *process) *process {
		h.access.User, h.access.Password = user, "YOUR-PASSWORD"
		conn, err := Connect(h.ctx, h.access, func(string) {})
		if err != nil {
			errs <- err
			return &process{stop: func() {}}
		}
		conn.Close()
		p := run()
		h.running.Go(func() {
			if err := p.wait(); err != nil {
				errs <- err
			}
		})
		return p
	}
	coordinator := start("coordinator", h.startCoordinator)
	leaver := start("agent", func() *process { return h.startAgent("leaver", zen, 1, pause) })
	select {
	case err := <-errs:
		return err
	case <-paused:
		leaver.stop()
	}
	if err := leaver.wait(); err != nil {
		return err
	}
	start("agent", func() *process { return h.startAgent("stayer", zen, 1, nil) })
	select {
	case err := <-errs:
		return err
	case <-coordinator.ended:
		if coordinator.err == nil {
			h.finish(coordinator, 1)
		}
		return coordinator.err
	}
}

func TestDocumentedPermissions(t *testing.T) {
	t.Parallel()
	config := documentedPermissions()
	t.Run("are enough", func(t *testing.T) {
		if err := runAsUsers(t, config); err != nil {
			t.Error(err)
		}
	})
	for _, at := range regexp.MustCompile(`"[^"]+"`).FindAllStringIndex(config, -1) {
		subject := strings.Trim(config[at[0]:at[1]], `"`)
		t.Run("need "+subject, func(t *testing.T) {
			err := runAsUsers(t, config[:at[0]]+`"unused"`+config[at[1]:])
			prefix := strings.TrimRight(strings.Split(subject, "*")[0], ">")
			if err == nil || !strings.Contains(err.Error(), "Permissions Violation") || !strings.Contains(err.Error(), prefix) {
				t.Errorf("error %v, want a violation that names %s", err, prefix)
			}
		})
	}
}
