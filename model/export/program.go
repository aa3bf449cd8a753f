package export

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// program is a model in one language. Templates fill in its exported fields.
type program struct {
	language
	terms [features.NumTerms]definition

	Package, Upper string
	Backends       []*backend
	Answers        []answer
	Body           []string // the tree
}

type definition struct {
	value string
	needs []features.Term
}

type backend struct {
	profile.Backend
	Value, Quoted   string // how code refers to it, and its name as a string literal
	Fits, Condition string // the name and the body of the function that holds its rule
}

// answer is a shape whose backend is not the tree's choice.
type answer struct{ Shape, Value string }

func newProgram(m *model.Model, o Options, lang language, among []profile.Backend) (*program, error) {
	p := &program{language: lang, Package: o.pkg(), Upper: strings.ToUpper(o.pkg())}
	for t := range features.Term(features.NumTerms) {
		var err error
		if p.terms[t].value, p.terms[t].needs, err = p.define(t); err != nil {
			return nil, err
		}
	}
	taken := map[string]bool{"shape": true, "backend": true, "select": true, "none": true}
	shared := sharedRule(among)
	for _, b := range among {
		b.Rule = slices.DeleteFunc(slices.Clone(b.Rule), func(c conv.Condition) bool { return slices.Contains(shared, c) })
		value, fits := p.names(b.Name, identifier(b.Name, taken))
		p.Backends = append(p.Backends, &backend{b, value, p.quote(b.Name), fits, p.rule(b.Rule)})
	}
	if len(shared) > 0 {
		p.Body = p.when(fmt.Sprintf(p.not, p.rule(shared)), p.returning(nil))
	}
	p.Body = append(p.Body, p.statements(p.reduce(m.Nodes(), 0), termSet{})...)
	return p, p.addAnswers(m, o.Answers)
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

// UsesMath reports whether Go's tree needs the math package.
func (p *program) UsesMath() bool {
	return slices.ContainsFunc(p.Body, func(line string) bool { return strings.Contains(line, "math.") })
}

// backend returns nil for one that the export does not choose among.
func (p *program) backend(name string) *backend {
	if i := slices.IndexFunc(p.Backends, func(b *backend) bool { return b.Name == name }); i >= 0 {
		return p.Backends[i]
	}
	return nil
}

// addAnswers records the answers that differ from the tree's.
func (p *program) addAnswers(m *model.Model, answers map[conv.Shape]string) error {
	for given, name := range answers {
		s, err := given.Normalize()
		if err != nil {
			return err
		}
		ranking := m.Predict(s).Ranking
		if !slices.ContainsFunc(ranking, func(c model.Choice) bool { return c.Backend == name }) {
			return fmt.Errorf("the answer for %s is %.70q, which the model does not rank for that shape", s, name)
		}
		first := slices.IndexFunc(ranking, func(c model.Choice) bool { return p.backend(c.Backend) != nil })
		if b := p.backend(name); b != nil && ranking[first].Backend != name {
			p.Answers = append(p.Answers, answer{p.literal(s), b.Value})
		}
	}
	slices.SortFunc(p.Answers, func(a, b answer) int { return strings.Compare(a.Shape+a.Value, b.Shape+b.Value) })
	p.Answers = slices.CompactFunc(p.Answers, func(a, b answer) bool { return a.Shape == b.Shape })
	return nil
}

var word = regexp.MustCompile(`[a-z0-9]+`)

// identifier splits a name into lower-case words that make an identifier in any
// language. However they are joined, it differs from those taken, and joins them.
func identifier(name string, taken map[string]bool) []string {
	base := word.FindAllString(strings.ToLower(name), -1)
	if len(base) == 0 || base[0][0] <= '9' {
		base = slices.Insert(base, 0, "backend")
	}
	words := base
	for n := 2; taken[strings.Join(words, "")]; n++ {
		words = append(slices.Clip(base), strconv.Itoa(n))
	}
	taken[strings.Join(words, "")] = true
	return words
}
