package cli

import (
	"fmt"

	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/internal/store"
)

// store returns the store that --db names. Only a write creates its file.
func (a *app) store() *store.Store {
	if a.opened == nil {
		a.opened = store.New(a.db)
	}
	return a.opened
}

// resolver answers for the profile that --profile names, or that suits this
// machine and q best. The caller shows its warnings.
func (a *app) resolver(q resolve.Query) (*resolve.Resolver, error) {
	snap, err := a.store().Snapshot()
	if err != nil {
		return nil, err
	}
	q.Machine, q.Profile = machine.This(), a.profile
	return resolve.Select(snap, q)
}

// storedProfile is for the commands that the embedded model cannot serve.
func (a *app) storedProfile() (*snapshot.Profile, error) {
	r, err := a.resolver(resolve.Query{})
	if err != nil {
		return nil, err
	}
	if r.Profile.Name == resolve.Embedded {
		return nil, fmt.Errorf("%s has no float32 profile; run `convtune tune` or `convtune import`, or give --profile", a.db)
	}
	return r.Profile, nil
}
