package tuner

import (
	"fmt"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

func TestAStoredProfileSuppliesTheSettings(t *testing.T) {
	tuned := &profile.Profile{Name: "p", Settings: profile.Settings{Threads: 4, Layout: conv.NHWC, DType: profile.Float32, IncludeSetup: true}}
	half := &profile.Profile{Name: "p", Settings: profile.Settings{Threads: 1, DType: "float16"}}
	tests := []struct {
		given  Config
		stored *profile.Profile
		want   string
	}{
		{Config{}, nil, "{1 nchw float32 false}"},
		{Config{Threads: 2, Layout: new(conv.NHWC), IncludeSetup: new(true)}, nil, "{2 nhwc float32 true}"},
		{Config{}, tuned, "{4 nhwc float32 true}"},
		{Config{Layout: new(conv.NHWC)}, tuned, "{4 nhwc float32 true}"},
		{Config{Threads: 1}, tuned, "profile p is for threads=4, not 1; pass --threads=4 or"},
		{Config{Layout: new(conv.NCHW)}, tuned, "profile p is for layout=nhwc, not nchw"},
		{Config{IncludeSetup: new(false)}, tuned, "profile p is for include-setup=true, not false; pass --include-setup=true or"},
		{Config{}, half, "{1 nchw float16 false}"},
		{Config{DType: profile.Float32}, half, "profile p is for dtype=float16, not float32"},
	}
	for _, tt := range tests {
		plan, err := tt.given.Plan(tt.stored)
		s := plan.Settings
		got := fmt.Sprintf("{%d %v %s %t}", s.Threads, s.Layout, s.DType, s.IncludeSetup)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("got %s, want %s", got, tt.want)
		}
	}
}
