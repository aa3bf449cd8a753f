package server

import (
	"encoding/json"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/resolve"
)

// quick fills every field, so one that is added to Decision fails this test
// until appendDecision has it too.
func TestAppendDecisionAgreesWithEncodingJSON(t *testing.T) {
	random, shapes := rand.New(rand.NewSource(1)), fuzzer.New(1, fuzzer.Bounds{})
	texts := []string{"", "plain <text>", `a"b`, `a\b`, "a\nb", "\xff"}
	for i := range 100 {
		value, _ := quick.Value(reflect.TypeFor[resolve.Decision](), random)
		d := value.Interface().(resolve.Decision)
		d.Shape, _ = shapes.Next()
		d.Profile = texts[i%len(texts)]
		if i%10 > 0 {
			d.Explain = nil
		}
		for j := range d.Ranking {
			d.Ranking[j].TimeUS = float64(j) * random.Float64()
		}
		ours, _ := appendDecision(nil, &d)
		theirs, _ := json.Marshal(d)
		var got, want any
		if json.Unmarshal(ours, &got) != nil || json.Unmarshal(theirs, &want) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %s\nwant %s", ours, theirs)
		}
	}
}
