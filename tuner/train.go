package tuner

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// TrainOptions adjust [Train]. The zero value is ready to use.
type TrainOptions struct {
	// MaxLeaves limits the tree, now and in later trainings. The default is the
	// limit of the profile's present model, or else [train.DefaultLeaves].
	MaxLeaves int
	// Added are samples that have just been stored in the profile. The result
	// counts them as measured, and Warn is told of their failures.
	Added []profile.Sample
	Warn  func(text string)
}

// Train fits a stored profile's model to all its current measurements, and
// stores it. If there are none, the error wraps [train.ErrNoData]. The store,
// "convtune.db" by default, stays free for other processes meanwhile.
func Train(storePath, profileName string, o TrainOptions) (*Result, error) {
	return trainAndDescribe(store.New(cmp.Or(storePath, defaultStore)), profileName, o)
}

func trainAndDescribe(st *store.Store, name string, o TrainOptions) (*Result, error) {
	for _, p := range problems(o.Added) {
		orDiscard(o.Warn)(p.warning())
	}
	p, err := load(st, name)
	if err != nil {
		return nil, err
	}
	m, err := fit(p, o.MaxLeaves)
	if err != nil {
		return nil, err
	}
	if err := st.Update(func(tx *store.Tx) error { return tx.SetModel(name, m) }); err != nil {
		return nil, err
	}
	return newResult(p, m, o.Added), nil
}

// fit is the one way from a stored profile to a new model.
func fit(p *snapshot.Profile, maxLeaves int) (*model.Model, error) {
	m, err := train.Fit(p.Profile, p.Samples(), train.Options{MaxLeaves: maxLeaves})
	if err != nil {
		return nil, fmt.Errorf("training profile %s: %w", p.Name, err)
	}
	return m, nil
}

// explainNoData adds to [train.ErrNoData] why a run gave no times.
func explainNoData(err error, added []profile.Sample) error {
	switch {
	case !errors.Is(err, train.ErrNoData):
		return err
	case len(added) == 0:
		return fmt.Errorf("%w: the run measured no shape", err)
	case len(problems(added)) == 0:
		return fmt.Errorf("%w: its backends support none of the shapes; choose other backends or bounds", err)
	}
	return fmt.Errorf("%w: every shape failed or was skipped", err)
}
