package compat

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/server"
)

func TestServedDecisionsAreStillCachedAndCounted(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		replies, hits := map[conv.Shape][]byte{}, map[conv.Shape]uint64{}
		for line := range bytes.Lines(r.read("served.jsonl")) {
			var d struct{ Shape conv.Shape }
			if err := json.Unmarshal(line, &d); err != nil {
				t.Fatal(err)
			}
			replies[d.Shape] = bytes.Replace(line, []byte(`"cached":false`), []byte(`"cached":true`), 1)
			hits[d.Shape]++
		}
		// Each server is asked one shape, so the first save must carry over the others.
		db := r.store(t)
		for shape, want := range replies {
			s := testutil.Must(server.New(server.Config{Store: db, Profile: "builtin"}))
			if got := s.Traffic("builtin"); !maps.Equal(got, hits) {
				t.Errorf("the traffic is %v, want %v", got, hits)
			}
			got := httptest.NewRecorder()
			s.ServeHTTP(got, httptest.NewRequest(http.MethodGet, "/dispatch?shape="+shape.String(), nil))
			checkJSON(t, shape.String(), want, got.Body.String())
			hits[shape]++
			if err := s.Close(); err != nil {
				t.Fatal(err)
			}
		}
		checkStore(t, r, db)
	})
}
