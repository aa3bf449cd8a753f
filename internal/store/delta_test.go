package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
)

// send returns what a client has after a refresh, and the bytes that it took.
func send(t *testing.T, snap *snapshot.Snapshot, to snapshot.Copy, delta snapshot.Delta) (snapshot.Copy, int) {
	t.Helper()
	var wire bytes.Buffer
	if err := snapshot.Write(&wire, snapshot.Copy{Snapshot: *snap}, delta); err != nil {
		t.Fatal(err)
	}
	size := wire.Len()
	c := testutil.Must(snapshot.Read(&wire, to))
	c.Version = snap.Version
	return c, size
}

func wireText(t *testing.T, c snapshot.Copy) string {
	t.Helper()
	var wire bytes.Buffer
	if err := snapshot.Write(&wire, c, nil); err != nil {
		t.Fatal(err)
	}
	return wire.String()
}

func TestDeltasAddUpToTheWholeCopy(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	writer := newStore(t)
	server, clients, deltas := New(writer.path), make([]snapshot.Copy, 3), 0
	for step := range 120 {
		p, n := testProfile(fmt.Sprint(step/40)), random.IntN(12)
		p.Name = []string{"p", "q"}[random.IntN(2)]
		update(t, writer, func(tx *Tx) error {
			if random.IntN(8) == 0 {
				p.Backends = p.Backends[:1]
			}
			if _, err := tx.Ensure(p); err != nil {
				return err
			}
			switch first := p.Backends[0].Name; random.IntN(20) {
			case 0:
				return tx.Remove(p.Name)
			case 1, 2, 3:
				spec := model.Spec{Info: model.Info{Backends: p.Backends[:1], Shapes: step}, Nodes: []model.Node{{Ranking: []string{first}}}}
				return tx.SetModel(p.Name, testutil.Must(model.New(spec)), nil)
			case 4, 5, 6, 7:
				return tx.putPin(p.Name, testShape(n), first)
			case 8, 9, 10:
				return tx.putPin(p.Name, testShape(n), "")
			}
			s := testSample(n, 1+random.Float64(), 1+random.Float64())
			s.Measurements = s.Measurements[:len(p.Backends)]
			return tx.Add(p.Name, s)
		})
		if step%25 == 0 {
			server = New(writer.path) // it restarts
		}
		snap, i := testutil.Must(server.Snapshot()), random.IntN(len(clients))
		old, before, delta := clients[i], wireText(t, clients[i]), snap.Since(clients[i].Version)
		clients[i], _ = send(t, snap, old, delta)
		deltas += len(delta)
		if whole, _ := send(t, snap, snapshot.Copy{}, nil); wireText(t, clients[i]) != wireText(t, whole) {
			t.Fatalf("step %d: the client has\n%s\nwant\n%s", step, wireText(t, clients[i]), wireText(t, whole))
		}
		if wireText(t, old) != before {
			t.Fatalf("step %d: the delta changed the copy that it amends", step)
		}
	}
	if deltas < 60 {
		t.Errorf("only %d profiles were sent as deltas", deltas)
	}
}

func TestADeltaDoesNotGrowWithTheStore(t *testing.T) {
	s, sizes := newStore(t), map[int]int{}
	for _, shapes := range []int{10, 2000} {
		update(t, s, func(tx *Tx) (err error) {
			for n := 0; n < shapes && err == nil; n++ {
				err = adding(testProfile("1"), testSample(n, 1, 2))(tx)
			}
			return err
		})
		client, _ := send(t, testutil.Must(s.Snapshot()), snapshot.Copy{}, nil)
		update(t, s, func(tx *Tx) error { return tx.Pin("p", testShape(1), testProfile("1").Backends[0].Name) })
		snap := testutil.Must(New(s.path).Snapshot())
		_, sizes[shapes] = send(t, snap, client, snap.Since(client.Version))
	}
	if sizes[2000] > sizes[10]+10 { // the time's digits vary
		t.Errorf("the bytes for one pin, by the shapes in the store: %v", sizes)
	}
}
