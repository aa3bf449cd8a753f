package protocol

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/convtune/convtune/profile"
)

// The values are worked out from the formula in docs/workers.md.
func TestSequenceIsAsDocumented(t *testing.T) {
	for k, want := range map[int]float32{0: -32760, 2: -32752, 1000: -14262, 65520: 32760, 65521 + 1000: -14262} {
		if got := element(k) * 32768; got != want {
			t.Errorf("term %d is %v/32768, want %v", k, got, want)
		}
	}
	var s tensorCache
	for _, take := range [][2]int{{5, 10}, {5, 300_000}, {6, 70_000}} {
		for i, got := range s.take("float32", 0, take[0], take[1]) {
			if got != element(take[0]+i) {
				t.Fatalf("take%v differs from the sequence at %d", take, i)
			}
		}
	}
}

// copier writes its first n inputs to the output.
type copier struct {
	n    int
	open *int
}

func (c copier) Run(dst, src []float32) error { copy(dst, src[:c.n]); return nil }
func (c copier) ScratchBytes() int            { return 8 }
func (c copier) Close() error                 { *c.open--; return nil }

func TestConversation(t *testing.T) {
	const load = `{"op":"load","seed":0,"shape":{"c":1,"h":1,"w":2,"m":1,"kh":1,"kw":1,"oh":1,"ow":2}}`
	steps := [][2]string{
		{`{"op":"hello","protocol":2,"threads":1,"layout":"nchw"}`, `"error":"hello needs protocol 1`},
		{`{"op":"hello","protocol":1,"threads":1,"layout":"nhwc","new":1}`, `{"protocol":1,"backends":[{"name":"all"},{"name":"half"},{"name":"none"}],"pass":"forward","dtype":"float32","device":"cpu","operator":"conv"}`},
		{`{"op":"prepare","backend":"all"}`, `"error":"prepare needs a loaded shape`},
		{load, `{}`},
		{`{"op":"prepare","backend":"all"}`, `"scratch_bytes":8`},
		{`{"op":"prepare","backend":"all"}`, `"ns":`},
		{`{"op":"prepare","backend":"half"}`, `"ns":`},
		{`{"op":"prepare","backend":"none"}`, `{"unsupported":"unsupported operation: too small"}`},
		{`{"op":"run","backend":"all","count":2,"sample":[0,1]}`, `"values":[-0.99975586,-0.99972534]`},
		{`{"op":"run","backend":"half","count":1,"sample":[0,1]}`, `"values":[-0.99975586,null]`},
		{`{"op":"run","backend":"all","count":1,"sample":[2]}`, `"error":"sample 2 is outside`},
		{load, `{}`},
		{`{"op":"run","backend":"all","count":1}`, `is not prepared`},
		{`{"op":"load","shape":{"c":1}}`, `h is missing`},
		{`{"op":"dance"}`, `unknown op`},
	}
	openPlans := 0
	backend := func(name string, n int) Backend {
		return Backend{Backend: profile.Backend{Name: name}, Prepare: func(Layer) (Plan, error) {
			if n == 0 {
				return nil, fmt.Errorf("%w: too small", errors.ErrUnsupported)
			}
			openPlans++
			return copier{n, &openPlans}, nil
		}}
	}
	var requests, replies strings.Builder
	for _, step := range steps {
		requests.WriteString(step[0] + "\n")
	}
	err := Serve(strings.NewReader(requests.String()), &replies, func(profile.Settings) ([]Backend, error) {
		return []Backend{backend("all", 2), backend("half", 1), backend("none", 0)}, nil
	})
	lines := strings.Split(strings.TrimSpace(replies.String()), "\n")
	if err != nil || len(lines) != len(steps) || openPlans != 0 {
		t.Fatalf("error %v, %d replies to %d requests, %d plans left open", err, len(lines), len(steps), openPlans)
	}
	for i, step := range steps {
		if !strings.Contains(lines[i], step[1]) {
			t.Errorf("%s\n got %s\nwant %s", step[0], lines[i], step[1])
		}
	}
}
