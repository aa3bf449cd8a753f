package store

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/testutil"
)

func someServed(from, to int) (served []Served) {
	for i := from; i < to; i++ {
		served = append(served, Served{
			Scope: Scope{"p", true, conv.NHWC, "a,b", "64"}, Encoded: operator.Encode(testShape(i)), Hits: 1 << 60, Source: "model",
			Digest: 1<<64 - 1, Inputs: 1<<64 - 2, Decision: json.RawMessage(`{"backend":"b"}`),
		})
	}
	return served
}

func saveServed(t *testing.T, s *Store, add []Served, remove []uint64, limit int) {
	t.Helper()
	if err := s.SaveServed(add, remove, limit); err != nil {
		t.Fatal(err)
	}
}

func checkServed(t *testing.T, s *Store, want ...Served) {
	t.Helper()
	if got := testutil.Must(New(s.path).LoadServed()); !reflect.DeepEqual(got, want) {
		t.Errorf("loaded %v, want %v", got, want)
	}
}

func TestServedDecisionsAreAddedRemovedAndBounded(t *testing.T) {
	s, served := newStore(t), someServed(0, 6)
	saveServed(t, s, served[:3], nil, 3)
	update(t, s, adding(testProfile("1")))
	checkServed(t, s, served[:3]...)
	saveServed(t, s, served[3:4], []uint64{served[1].ID}, 3)
	checkServed(t, s, served[0], served[2], served[3])
	saveServed(t, New(s.path), served[4:], []uint64{served[1].ID}, 3)
	checkServed(t, s, served[3:]...)
	saveServed(t, s, nil, nil, 0)
	checkServed(t, s)
}

func TestADamagedDecisionCostsOnlyItself(t *testing.T) {
	s, served := newStore(t), someServed(0, 4)
	saveServed(t, s, served, nil, 4)
	editBolt(t, s.path, func(tx *bolt.Tx) error {
		bucket := tx.Bucket(servedBucket)
		value := func(i int) []byte { return bytes.Clone(bucket.Get(servedKey(served[i].ID))) }
		newer := slices.Concat([]byte(`{"a_later_field":1,`), value(3)[len(servedChecksum(nil))+1:])
		for key, value := range map[string][]byte{
			string(servedKey(served[1].ID)): bytes.Replace(value(1), []byte(`"b"`), []byte(`"c"`), 1),
			string(servedKey(served[2].ID)): value(2)[:2],
			string(servedKey(served[3].ID)): append(servedChecksum(newer), newer...),
			string(format1ServedKey):        []byte("rubbish"),
		} {
			if err := bucket.Put([]byte(key), value); err != nil {
				return err
			}
		}
		return nil
	})
	checkServed(t, s, served[0], served[3])
}
