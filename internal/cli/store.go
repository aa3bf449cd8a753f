package cli

import (
	"fmt"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/store"
)

// store returns the store that --db names. Only a write creates its file.
func (a *app) store() *store.Store {
	if a.opened == nil {
		a.opened = store.New(a.db)
	}
	return a.opened
}

// update changes the store, and then says what it did.
func (a *app) update(change func(*store.Tx) error, format string, args ...any) error {
	err := a.store().Update(change)
	if err == nil {
		a.notef(format, args...)
	}
	return err
}

// resolver answers for the profile that --profile names, or that suits this
// machine and q best. The caller shows its warnings.
func (a *app) resolver(q resolve.Query) (*resolve.Resolver, error) {
	snap, err := a.store().Snapshot()
	if err != nil {
		return nil, err
	}
	q.Machine, q.Profile, q.Workload = machine.This(), a.profile, q.Or(a.workload)
	return resolve.Select(snap, q)
}

// shownResolver is resolver for the commands that show a profile, of whatever workload.
func (a *app) shownResolver() (*resolve.Resolver, error) {
	return a.resolver(resolve.Query{AnyWorkload: true})
}

// storedProfile is for the commands that the embedded model cannot serve.
func (a *app) storedProfile() (*snapshot.Profile, error) {
	r, err := a.shownResolver()
	if err != nil {
		return nil, err
	}
	if r.Profile.Name == resolve.Embedded {
		return nil, fmt.Errorf("%s has no float32 profile for the forward pass on a CPU; run `convtune tune` or `convtune import`, or give --profile, --operator, --pass, --dtype or --device", a.db)
	}
	if r.OtherDevices {
		return nil, fmt.Errorf("%s has profiles of several devices of this kind; give a model's name, as in --device %q, or --profile", a.db, r.Profile.Machine.Device)
	}
	return r.Profile, nil
}
