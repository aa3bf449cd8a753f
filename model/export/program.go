package export

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/formats/codegen"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// program is a model's tree on its way into a file.
type program struct {
	*codegen.File
	rankings map[string]int // indices into Rankings, by their constants
}

// selectCode returns a file's header and its code, which chooses among the backends that are callable.
func selectCode(m *model.Model, o Options, lang codegen.Language, callable func(backend string) bool) (header, code string, err error) {
	if err := o.Check(); err != nil {
		return "", "", err
	}
	answers, others, err := differingAnswers(m, o, callable)
	if err != nil {
		return "", "", err
	}
	backends := slices.Concat(m.Info().Backends, others)
	header = describe(m, o, lang, backends)
	backends = slices.DeleteFunc(backends, func(b profile.Backend) bool { return !callable(b.Name) })
	p := program{codegen.NewFile(lang, "select", m.Info().Operator, backends), map[string]int{}}
	p.Body = p.statements(p.reduce(m.Nodes(), 0), codegen.TermSet{})
	for s, name := range answers {
		p.Answers = append(p.Answers, codegen.Answer{Shape: p.Literal(s), Value: p.Backend(name).Value})
	}
	slices.SortFunc(p.Answers, func(a, b codegen.Answer) int { return strings.Compare(a.Shape, b.Shape) })
	code, err = p.Code()
	return header, code, err
}

// differingAnswers returns the callable answers that are not the tree's, and the
// backends among them that the model does not name.
func differingAnswers(m *model.Model, o Options, callable func(backend string) bool) (map[profile.Shape]string, []profile.Backend, error) {
	answers, others := map[profile.Shape]string{}, map[string]profile.Backend{}
	op, all := operator.For(m.Info().Operator), map[profile.Shape]string{}
	for s, name := range o.Answers {
		all[s] = name
	}
	maps.Copy(all, o.ShapeAnswers)
	for given, name := range all {
		s, err := op.Normalize(given)
		if err != nil {
			return nil, nil, err
		}
		ranking := m.PredictShape(s).Ranking
		b, offered := profile.Profile{Backends: o.Backends}.Backend(name)
		if declared, _ := b.Conditions(); !slices.ContainsFunc(ranking, func(c model.Choice) bool { return c.Backend == name }) &&
			(!offered || len(b.Params) > 0 || !profile.Allows(declared, s)) {
			return nil, nil, fmt.Errorf("the answer for %s is %.70q, which is unknown or does not support that shape", s, name)
		}
		first := slices.IndexFunc(ranking, func(c model.Choice) bool { return callable(c.Backend) })
		if !callable(name) || first >= 0 && ranking[first].Backend == name {
			continue
		}
		answers[s] = max(answers[s], name) // for the same result whichever spelling of a shape comes first
		if _, named := (profile.Profile{Backends: m.Info().Backends}).Backend(name); !named {
			others[name] = b
		}
	}
	return answers, slices.SortedFunc(maps.Values(others), func(a, b profile.Backend) int { return strings.Compare(a.Name, b.Name) }), nil
}
