//go:build integration

package measure

import (
	"testing"

	"github.com/convtune/convtune/profile"
)

func TestExampleWorker(t *testing.T) {
	pool := mustOpen(t, Plan{Workers: [][]string{{"python3", "../../../examples/worker.py"}}})
	for text, want := range map[string]profile.Status{
		"n=2,c=3,h=9,w=7,m=5,kh=3,kw=2,sh=2,dw=2,ph=1,pb=2,pr=1": profile.OK,
		"c=64,h=56,w=56,m=64,k=3":                                profile.Unsupported,
		"c=4,h=5,w=5,m=4,k=1,g=2":                                "",
	} {
		expect(t, mustMeasure(t, pool, mustParse(text), Effort{Full: true}), "example.loops", want)
	}
}
