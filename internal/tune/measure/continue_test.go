package measure

import (
	"fmt"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

func TestOverrides(t *testing.T) {
	tuned := &profile.Profile{Name: "p", Settings: profile.Settings{Threads: 4, Layout: conv.NHWC, DType: profile.Float32, IncludeSetup: true}}
	half := &profile.Profile{Name: "p", Settings: profile.Settings{Threads: 1, DType: "float16"}}
	tests := []struct {
		given  Overrides
		stored *profile.Profile
		want   string
	}{
		{Overrides{}, nil, "{1 nchw float32 false}"},
		{Overrides{Threads: 2, Layout: new(conv.NHWC), IncludeSetup: new(true)}, nil, "{2 nhwc float32 true}"},
		{Overrides{}, tuned, "{4 nhwc float32 true}"},
		{Overrides{Layout: new(conv.NHWC)}, tuned, "{4 nhwc float32 true}"},
		{Overrides{Threads: 1}, tuned, "profile p is for threads=4, not 1; pass --threads=4 or"},
		{Overrides{Layout: new(conv.NCHW)}, tuned, "profile p is for layout=nhwc, not nchw"},
		{Overrides{IncludeSetup: new(false)}, tuned, "profile p is for include-setup=true, not false; pass --include-setup=true or"},
		{Overrides{}, half, "{1 nchw float16 false}"},
		{Overrides{Workload: workload.Default}, half, "profile p is for dtype=float16, not float32"},
	}
	for _, tt := range tests {
		s, err := tt.given.Settings(tt.stored)
		got := fmt.Sprintf("{%d %v %s %t}", s.Threads, s.Layout, s.DType, s.IncludeSetup)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("got %s, want %s", got, tt.want)
		}
	}
}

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
			c := Config{Backends: strings.Fields(tt.asked), Continues: &profile.Profile{Name: "p"}, Torch: torch}
			c.Warn = func(text string) {
				if strings.HasPrefix(text, "profile p") {
					warnings += text
				}
			}
			for _, name := range strings.Fields(tt.stored) {
				c.Continues.Backends = append(c.Continues.Backends, profile.Backend{Name: name})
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
