package tuner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// TrainOptions adjust [Train]. The zero value is ready to use.
type TrainOptions struct {
	// MaxLeaves limits the tree, now and in later trainings. The default is the
	// limit of the profile's present model, or else [train.LeafLimit].
	MaxLeaves int
	// MaxBackends likewise limits the backends and configurations that the model names.
	// A negative number lifts the limit.
	MaxBackends int
	// Backends are the only ones that count, by name or by family. The default is all.
	Backends []string
	// Added are samples that have just been stored in the profile. The result
	// counts them as measured, and Warn is told of their failures.
	Added []profile.Sample
	// Layers are those whose gains the result gives.
	Layers []profile.Layer
	// KeepBetter keeps the present model, with a warning, if the new one tests far
	// worse and gains nothing. That is the mark of wrong times.
	KeepBetter bool
	Warn       func(text string)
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
	p, err := st.Load(name)
	if err != nil {
		return nil, err
	}
	f, err := fit(p, o)
	if err != nil {
		return nil, err
	}
	if o.KeepBetter && isRegression(p, f.model) {
		orDiscard(o.Warn)(fmt.Sprintf("keeping the old model of profile %s, as a new one got worse: its held-out regret is %.3f, up from %.3f. "+
			"Look for wrong times with `convtune eval`; `convtune train` replaces the model all the same", name, f.model.Info().HeldOut.Regret, p.Model.Info().HeldOut.Regret))
		f = fitted{model: p.Model}
	} else if err := f.save(st, name); err != nil {
		return nil, err
	}
	r := newResult(p, f.model, o.Added)
	if r.Gains = gains(p, o.Layers, r.Backends); f.evaluation != nil {
		r.Speedup = f.evaluation.Speedup
	}
	return r, nil
}

// fitted is a model, and how it does on held-out shapes if there were enough.
type fitted struct {
	model      *model.Model
	evaluation *train.Evaluation
}

// fit is the one way from a stored profile to a new model.
func fit(p *snapshot.Profile, o TrainOptions) (f fitted, err error) {
	narrowed, samples, err := resolve.Backends(o.Backends).Restrict(p.Profile, p.Samples())
	if err != nil {
		return f, err
	}
	options := train.Options{MaxLeaves: o.MaxLeaves, MaxBackends: o.MaxBackends, Whole: &p.Profile}
	if f.model, f.evaluation, err = train.FitAndEvaluate(narrowed, samples, options); err != nil {
		return f, fmt.Errorf("training profile %s: %w", p.Name, err)
	}
	return f, nil
}

func (f fitted) save(st *store.Store, name string) (err error) {
	var evaluation []byte
	if f.evaluation != nil {
		if evaluation, err = json.Marshal(f.evaluation); err != nil {
			return err
		}
	}
	return st.Update(func(tx *store.Tx) error { return tx.SetModel(name, f.model, evaluation) })
}

// isRegression tells wrong times from new shapes that are merely harder: the new model would win on many of those.
func isRegression(p *snapshot.Profile, m *model.Model) bool {
	if p.Model == nil || !sameBackends(p.Model.Info().Backends, m.Info().Backends) {
		return false
	}
	was, now := p.Model.Info().HeldOut, m.Info().HeldOut
	if was == nil || now == nil || now.Regret <= stats.Noticeable*was.Regret {
		return false
	}
	samples := p.Samples()
	before, after := train.Score(p.Model, samples), train.Score(m, samples)
	return (after.Within5-before.Within5)*float64(len(samples)) < 1.5+0.01*float64(len(samples))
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
