// Package train learns a model from measurements, and scores models.
//
// It minimises the time that wrong choices lose, not their number. Training is
// deterministic: the same samples, in any order, give the same model.
//
// [Fit] works in four steps:
//
//  1. It learns a rule for each backend from the shapes that it refused.
//  2. A teacher learns each backend's time, by piecewise-linear regression on
//     the work in a shape and then gradient-boosted oblivious trees.
//  3. The teacher is distilled: it labels many synthetic shapes like the measured ones.
//  4. A cost-sensitive decision tree is grown on both, and searches for a cross
//     feature at each node.
//
// Validation then picks the tree's size, or golearn's CART in its place.
package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// DefaultLeaves is the size that a tree keeps to, unless more leaves do better in validation.
const DefaultLeaves = 256

// LeafLimit is the largest value of [Options.MaxLeaves].
const LeafLimit = 4096

// ErrNoData means that no shape has a usable time.
var ErrNoData = errors.New("no shape has a time above zero for any of the backends")

// Options adjust training. The zero value gives the defaults.
type Options struct {
	// MaxLeaves limits the tree. The default is the profile's MaxLeaves, or
	// [LeafLimit] if that is 0 too.
	MaxLeaves int
	// MaxBackends limits the backends and configurations that the model names, to those
	// that work best together. The default is the profile's MaxBackends, and a negative
	// number is no limit. Without one, a few configurations are kept, and every backend.
	MaxBackends int
	// Whole is the profile before the caller left backends out of it, so that the model can name those as omitted.
	Whole *profile.Profile
	// Quick halves the work by skipping the held-out run. The model then has no
	// held-out figures, and is never confident.
	Quick bool
}

// Fit returns a model of the profile's backends, trained on all samples. Its
// held-out figures come from a second run, which trains on most of the samples
// and is tested on the rest.
//
// A lower bound counts as a time, and a missing, zero, negative or NaN time as nothing
// at all. Refusals and failures give each backend's Learned rule, and those that it
// does not explain count as losses. Samples of one shape are merged.
func Fit(p profile.Profile, samples []profile.Sample, o Options) (*model.Model, error) {
	m, _, err := FitAndEvaluate(p, samples, o)
	return m, err
}

// FitAndEvaluate is [Fit] and [EvaluateHeldOut] in the time of one. The
// evaluation is nil where the model has no held-out figures.
func FitAndEvaluate(p profile.Profile, samples []profile.Sample, o Options) (*model.Model, *Evaluation, error) {
	info, rows, err := prepare(p, samples, o)
	if err != nil {
		return nil, nil, err
	}
	var group errgroup.Group
	run := &heldOutRun{choice: choice{regretLearner, info.MaxLeaves}}
	if parts := splitRows(rows); len(parts.test) > 0 && !o.Quick {
		group.Go(func() (err error) {
			run, err = runHeldOut(parts, info)
			return err
		})
	}
	set := newTrainingSet(rows, info)
	tree := set.regretTree(info.MaxLeaves)
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	if tree, err = run.apply(tree, set, info.MaxLeaves); err != nil {
		return nil, nil, err
	}
	info.Learner, info.HeldOut = run.learner, run.summary
	m, err := set.assemble(tree, info)
	return m, run.evaluation, err
}

func prepare(p profile.Profile, samples []profile.Sample, o Options) (model.Info, []*row, error) {
	info := model.Info{
		Machine: p.Machine, Settings: p.Settings, Operator: p.Operator, Learner: regretLearner, MaxLeaves: cmp.Or(o.MaxLeaves, p.MaxLeaves, LeafLimit),
		MaxBackends: max(cmp.Or(o.MaxBackends, p.MaxBackends), 0),
	}
	if info.MaxLeaves < 1 || info.MaxLeaves > LeafLimit {
		return info, nil, fmt.Errorf("the limit on leaves is %d, but must be from 1 to %d", info.MaxLeaves, LeafLimit)
	}
	if p.Operator != nil {
		info.Settings.Operator = cmp.Or(p.Settings.Operator, p.Operator.Name)
	}
	if err := operator.Check(info.Settings, p.Operator); err != nil {
		return info, nil, err
	}
	samples = only(samples, knownTo(model.Info{Backends: p.Backends}))
	if err := chooseBackends(&info, p, samples); err != nil {
		return info, nil, err
	}
	info.Omitted = omitted(cmp.Or(o.Whole, &p).Backends, info.Backends)
	rows, err := newRows(info, samples)
	return info, rows, err
}

// heldOutRun is what came of training and choosing a model without the test rows.
type heldOutRun struct {
	choice
	summary    *model.HeldOut
	evaluation *Evaluation
}

func runHeldOut(parts split, info model.Info) (*heldOutRun, error) {
	set := newTrainingSet(parts.train, info)
	tree := set.regretTree(info.MaxLeaves)
	baselines, err := set.fitCARTs(set.rows, tree.tests(), info.MaxLeaves)
	if err != nil {
		return nil, err
	}
	run := &heldOutRun{}
	tree, run.choice = choose(tree, baselines, forTrees(parts.validation, info.Operator, set.backends))
	info.HeldOut = &model.HeldOut{} // it is about to be tested, and so may be confident
	m, err := set.assemble(tree, info)
	if err != nil {
		return nil, err
	}
	sc := scorer{set.backends, parts.test}
	run.evaluation = sc.evaluate(m, baselines, set.rows)
	run.evaluation.DefaultLosses = scorer{rows: slices.Concat(parts.train, parts.validation, parts.test)}.defaultLosses()
	own, order := run.evaluation.Results[0], singleFirst(set.rows)
	run.summary = &model.HeldOut{
		Shapes: own.Shapes, Regret: own.Geomean, TotalRegret: own.Total, Accuracy: own.Accuracy, CannotRun: own.CannotRun,
		Single: sc.backends[order[0]].Name, SingleRegret: sc.tree("", &node{ranking: order}).Geomean,
		DefaultRegret: sc.defaultRule().Geomean,
	}
	return run, nil
}
