package export

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/formats/codegen"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// program is a model's tree on its way into a file.
type program struct{ *codegen.File }

// selectCode writes the tree in one language, choosing among the given backends.
func selectCode(m *model.Model, o Options, lang codegen.Language, among []profile.Backend) (string, error) {
	if err := o.Check(); err != nil {
		return "", err
	}
	shared, among := sharedRule(among), slices.Clone(among)
	for i, b := range among {
		among[i].Rule = slices.DeleteFunc(slices.Clone(b.Rule), func(c conv.Condition) bool { return slices.Contains(shared, c) })
	}
	p := program{codegen.NewFile(lang, "select", among)}
	if len(shared) > 0 {
		p.Body = p.If(fmt.Sprintf(p.Not, p.Rule(shared)), p.returning(nil))
	}
	p.Body = append(p.Body, p.statements(p.reduce(m.Nodes(), 0), codegen.TermSet{})...)
	if err := p.addAnswers(m, o.Answers); err != nil {
		return "", err
	}
	return p.Code()
}

// sharedRule returns the conditions that several backends all declare, which one guard can test.
func sharedRule(backends []profile.Backend) (shared conv.Rule) {
	for _, c := range backends[0].Rule {
		if len(backends) > 1 && !slices.ContainsFunc(backends, func(b profile.Backend) bool { return b.Inferred || !slices.Contains(b.Rule, c) }) {
			shared = append(shared, c)
		}
	}
	return shared
}

// addAnswers records the answers that differ from the tree's.
func (p program) addAnswers(m *model.Model, answers map[conv.Shape]string) error {
	for given, name := range answers {
		s, err := given.Normalize()
		if err != nil {
			return err
		}
		ranking := m.Predict(s).Ranking
		if !slices.ContainsFunc(ranking, func(c model.Choice) bool { return c.Backend == name }) {
			return fmt.Errorf("the answer for %s is %.70q, which the model does not rank for that shape", s, name)
		}
		first := slices.IndexFunc(ranking, func(c model.Choice) bool { return p.Backend(c.Backend) != nil })
		if b := p.Backend(name); b != nil && ranking[first].Backend != name {
			p.Answers = append(p.Answers, codegen.Answer{Shape: p.Literal(s), Value: b.Value})
		}
	}
	slices.SortFunc(p.Answers, func(a, b codegen.Answer) int { return strings.Compare(a.Shape+a.Value, b.Shape+b.Value) })
	p.Answers = slices.CompactFunc(p.Answers, func(a, b codegen.Answer) bool { return a.Shape == b.Shape })
	return nil
}
