package measure

import (
	"strings"
	"testing"
)

func TestContinuedBackends(t *testing.T) {
	const allTorch = "torch.mkldnn torch.native torch.nnpack torch.packed"
	torch := fakes("torch.mkldnn:1", "torch.native:1", "torch.newer:1", "torch.nnpack:1", "torch.packed:1")
	tests := []struct {
		name, stored, asked string
		worker              []string
		want, warning       string
	}{
		{"its own", "native", "", nil, "native", ""},
		{"those asked for", "native x", "blocked", nil, "blocked", ""},
		{"a worker's new one, and no built-in", "x", "", fakes("x:1", "y:1"), "x y", ""},
		{"a first worker", "native", "", fakes("x:1"), "native x", ""},
		{"one that the worker dropped", "x y", "", fakes("x:1"), "x", "without y"},
		{"one that the worker renamed", "lib.old", "", fakes("lib.new:1"), "lib.new", "without lib.old"},
		{"a worker's own native", "native", "", fakes("native:1"), "native", ""},
		{"a whole family's new one", allTorch, "", nil, "torch.mkldnn torch.native torch.newer torch.nnpack torch.packed", ""},
		{"part of a family", "torch.native", "", nil, "torch.native", ""},
		{"no worker", "native x y", "", nil, "profile p needs a worker that offers x, y: give its command with --worker", ""},
		{"another worker", "x", "", fakes("y:1"), "profile p needs a worker that offers x:", ""},
		{"one of two workers", "a.x b.x", "", fakes("a.x:1"), "profile p needs a worker that offers b.x:", ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			var warnings string
			c := Plan{Backends: strings.Fields(tt.asked), Torch: torch}
			c.Warn = func(text string) {
				if strings.HasPrefix(text, "profile p") {
					warnings += text
				}
			}
			if tt.asked == "" {
				c.Profile, c.Backends = "p", strings.Fields(tt.stored)
			}
			if tt.worker != nil {
				c.Workers = [][]string{tt.worker}
			}
			pool, err := Open(t.Context(), c)
			if err != nil {
				if !strings.HasPrefix(err.Error(), tt.want) {
					t.Errorf("got %q, want %s", err, tt.want)
				}
				return
			}
			defer pool.Close()
			got := strings.Join(backendNames(pool.backends), " ")
			if got != tt.want || !strings.Contains(warnings, tt.warning) || (warnings == "") != (tt.warning == "") {
				t.Errorf("got %s and %q, want %s and %q", got, warnings, tt.want, tt.warning)
			}
		})
	}
}
