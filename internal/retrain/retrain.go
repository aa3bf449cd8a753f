// Package retrain brings a stored profile's model up to date with its measurements.
package retrain

import (
	"fmt"

	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
)

// Profile trains on the named profile's current measurements and saves the
// model. The store stays free for other processes while it trains.
func Profile(st *store.Store, name string, o train.Options) (*model.Model, error) {
	snap, err := st.Snapshot()
	if err != nil {
		return nil, err
	}
	p, err := snap.Find(name)
	if err != nil {
		return nil, err
	}
	m, err := train.Fit(p.Profile, p.Samples(), o)
	if err != nil {
		return nil, fmt.Errorf("training profile %s: %w", name, err)
	}
	if err := st.Update(func(tx *store.Tx) error { return tx.SetModel(name, m) }); err != nil {
		return nil, err
	}
	return m, nil
}
