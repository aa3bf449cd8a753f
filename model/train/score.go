package train

import (
	"math"
	"slices"

	"github.com/sjwhitworth/golearn/evaluation"
	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// Result is how one way of choosing did on some shapes. All is zero if Shapes is.
//
// A choice that was not timed is scored as the next in its ranking that was. One
// that was refused costs twice that next one. One that failed, or that has no
// next one, has a regret of at least 10.
type Result struct {
	Name     string  `json:"name"`
	Shapes   int     `json:"shapes"`
	Accuracy float64 `json:"accuracy"`    // share of exact winners
	Within5  float64 `json:"within_5pct"` // share with a regret of at most 1.05
	Geomean  float64 `json:"geomean_regret"`
	P99      float64 `json:"p99_regret"`
	Worst    float64 `json:"worst_regret"`
	Total    float64 `json:"total_regret"` // of summed times, with layers repeated by their counts
	// CannotRun counts the shapes where the first ranked backend refused or failed, or none was ranked.
	CannotRun int `json:"cannot_run"`
	// NotFirst counts the shapes where the first ranked backend had no time.
	NotFirst int `json:"not_first"`
	// Bounded counts the choices whose time is a lower bound, which understates their regret.
	Bounded int `json:"bounded"`
	// Confusion counts shapes by fastest backend, then by chosen backend.
	Confusion map[string]map[string]int `json:"confusion"`
	// Percentiles are the regrets that 0%, 1%, ... 100% of the shapes stay within.
	Percentiles []float64 `json:"percentiles,omitempty"`
	Outcomes    []Outcome `json:"-"`
}

// Outcome is one choice.
type Outcome struct {
	Shape   conv.Shape     `json:"shape,omitzero"`
	Fields  profile.Fields `json:"fields,omitzero"` // in place of Shape, for another operator
	Network string         `json:"network,omitempty"`
	Count   int            `json:"count"` // at least 1
	Chosen  string         `json:"chosen"`
	Best    string         `json:"best"`
	TimeUS  float64        `json:"time_us"`
	BestUS  float64        `json:"best_us"`
	// CannotRun marks a choice that refused or failed. TimeUS is then a penalty; see [Result].
	CannotRun bool `json:"cannot_run,omitempty"`
}

// Key returns the shape, whatever its operator.
func (o Outcome) Key() profile.Shape { return profile.Join(o.Shape, o.Fields) }

// MarshalJSON writes the shape of any operator under "shape".
func (o Outcome) MarshalJSON() ([]byte, error) {
	type plain Outcome
	return text.MarshalWithShape(plain(o), o.Fields)
}

// UnmarshalJSON is the inverse of [Outcome.MarshalJSON].
func (o *Outcome) UnmarshalJSON(data []byte) error {
	type plain Outcome
	return text.UnmarshalWithShape(data, (*plain)(o))
}

// Regret returns the chosen backend's time over the fastest backend's.
func (o Outcome) Regret() float64 { return o.TimeUS / o.BestUS }

// Score returns how m does on samples, whether or not it has seen them. Backends
// that its training did not know of are ignored.
func Score(m *model.Model, samples []profile.Sample) Result {
	return newScorer(m.Info(), samples).model(m)
}

// scorer scores ways of choosing on the same rows.
type scorer struct {
	backends []profile.Backend
	rows     []*row
}

// newScorer keeps a row for each sample: a layer counts in each of its networks.
func newScorer(info model.Info, samples []profile.Sample) scorer {
	backends, samples := info.Backends, only(samples, knownTo(info))
	sc, op := scorer{backends: backends}, operator.For(info.Operator)
	for i := range samples {
		if shape, err := op.Normalize(samples[i].Key()); err == nil {
			if r := newRow(op, shape, backends, []*profile.Sample{&samples[i]}); r.hasWinner() {
				sc.rows = append(sc.rows, r)
			}
		}
	}
	return sc
}

func (sc scorer) index(name string) int {
	return slices.IndexFunc(sc.backends, func(b profile.Backend) bool { return b.Name == name })
}

// pick is an entry of a ranking, with what is known of it on the shape.
type pick struct {
	backend string
	cell
}

func (sc scorer) model(m *model.Model) Result {
	return sc.score("model", func(r *row) (ranking []pick) {
		for _, choice := range m.PredictShape(r.shape).Ranking {
			ranking = append(ranking, pick{choice.Backend, r.cells[sc.index(choice.Backend)]})
		}
		return orNone(ranking)
	})
}

// tree scores a tree that heeds the backends' rules as a model does.
func (sc scorer) tree(name string, root *node) Result {
	return sc.score(name, func(r *row) []pick {
		var allowed, lastResorts []pick
		for _, b := range root.leafFor(&r.terms).ranking {
			p := pick{sc.backends[b].Name, r.cells[b]}
			switch declared, guessed := sc.backends[b].Conditions(); {
			case !profile.Allows(declared, r.shape):
			case profile.Allows(guessed, r.shape):
				allowed = append(allowed, p)
			default:
				lastResorts = append(lastResorts, p)
			}
		}
		return orNone(append(allowed, lastResorts...))
	})
}

// orNone makes an empty ranking a failure, since some backend ran the shape.
func orNone(ranking []pick) []pick {
	if len(ranking) == 0 {
		return []pick{{"(none)", cell{state: refused}}}
	}
	return ranking
}

// defaultRule scores the default rule, on the rows where its choice was tried.
func (sc scorer) defaultRule() Result {
	return sc.score("default", func(r *row) []pick { return []pick{{r.defaultChoice, r.byDefault}} })
}

func (sc scorer) score(name string, ranking func(*row) []pick) Result {
	result := Result{Name: name}
	for _, r := range sc.rows {
		picks, best := ranking(r), cell{timed, r.winner.TimeUS}
		var chosen pick
		if place := slices.IndexFunc(picks, pick.hasTime); place >= 0 {
			chosen = picks[place]
		}
		o := Outcome{
			Count: max(r.count, 1), TimeUS: max(chosen.us, best.us), BestUS: best.us,
			Chosen: chosen.backend, Best: r.winner.Backend, CannotRun: picks[0].cannotRun(),
		}
		switch o.Shape, o.Fields = profile.Split(r.shape); {
		case o.CannotRun:
			o.Chosen, o.TimeUS = picks[0].backend, refusalFactor*o.TimeUS
			if picks[0].state == failed || !chosen.hasTime() {
				o.TimeUS = max(o.TimeUS, failureRegret*best.us)
			}
		case !chosen.hasTime():
			continue
		case chosen.cell == best: // an exact tie has two winners
			o.Best = o.Chosen
		}
		result.NotFirst += int(bit(!picks[0].hasTime()))
		result.Bounded += int(bit(chosen.state == bounded))
		if len(r.networks) > 0 {
			o.Network = r.networks[0]
		}
		result.Outcomes = append(result.Outcomes, o)
	}
	result.summarise()
	return result
}

func (r *Result) summarise() {
	if r.Shapes = len(r.Outcomes); r.Shapes == 0 {
		return
	}
	confusion := evaluation.ConfusionMatrix{}
	regrets := make([]float64, r.Shapes)
	var spent, needed float64
	for i, o := range r.Outcomes {
		if confusion[o.Best] == nil {
			confusion[o.Best] = map[string]int{}
		}
		confusion[o.Best][o.Chosen]++
		regrets[i] = o.Regret()
		r.CannotRun += int(bit(o.CannotRun))
		spent += float64(o.Count) * o.TimeUS
		needed += float64(o.Count) * o.BestUS
	}
	slices.Sort(regrets)
	r.Confusion, r.Accuracy = confusion, evaluation.GetAccuracy(confusion)
	r.Within5 = stat.CDF(1.05, stat.Empirical, regrets, nil)
	r.Geomean, r.P99 = stat.GeometricMean(regrets, nil), stat.Quantile(0.99, stat.Empirical, regrets, nil)
	r.Worst, r.Total = regrets[len(regrets)-1], spent/needed
	for percent := range 101 {
		r.Percentiles = append(r.Percentiles, digits(stat.Quantile(float64(percent)/100, stat.Empirical, regrets, nil), 4))
	}
}

// Calibration says how far a model's claims about itself hold.
type Calibration struct {
	// TimeError is the median of |estimate/time - 1| over all measured times.
	TimeError float64 `json:"median_time_error"`
	Confident float64 `json:"confident_share"`
	// The geomean regrets are 0 where there is no such shape.
	ConfidentRegret float64 `json:"confident_regret,omitempty"`
	DoubtfulRegret  float64 `json:"doubtful_regret,omitempty"`
}

func (sc scorer) calibration(m *model.Model) Calibration {
	var errors []float64
	confident, doubtful := partition(sc.rows, func(r *row) bool {
		p := m.PredictShape(r.shape)
		for _, choice := range p.Ranking {
			if c := r.cells[sc.index(choice.Backend)]; c.state == timed {
				errors = append(errors, math.Abs(choice.TimeUS/c.us-1))
			}
		}
		return p.Confident
	})
	c := Calibration{
		Confident:       float64(len(confident)) / float64(len(sc.rows)),
		ConfidentRegret: scorer{sc.backends, confident}.model(m).Geomean,
		DoubtfulRegret:  scorer{sc.backends, doubtful}.model(m).Geomean,
	}
	if len(errors) > 0 {
		c.TimeError = stats.Median(errors)
	}
	return c
}
