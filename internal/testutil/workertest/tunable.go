package workertest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/profile"
)

// Tunable is a backend with parameters. It answers with an error if it is asked to
// prepare a configuration that it does not have, or that its rule excludes.
type Tunable struct {
	Name, Version     string // the default version is 1
	Params, Workspace string
	Rule              []string
	// NS is the time that a run claims to take, as an expression on the shape and the parameters.
	NS string
	// Behaviour is one of those of [Command]. It shows wherever the condition When holds.
	Behaviour, When string
}

// String describes the backend for [Command].
func (t Tunable) String() string {
	text, _ := json.Marshal(t) // it holds only strings
	return string(text)
}

type tunable struct {
	profile.Backend
	ns, when  expr.Expr
	behaviour string
}

func parseTunable(spec string) (tunable, error) {
	var t Tunable
	if err := json.Unmarshal([]byte(spec), &t); err != nil {
		return tunable{}, err
	}
	b, err := protocol.Declaration{Name: t.Name, Version: cmp.Or(t.Version, "1"), Params: t.Params, Rule: t.Rule, Workspace: t.Workspace}.Parse(nil)
	var names []string
	for _, param := range b.Params {
		names = append(names, param.Name)
	}
	ns, nsErr := expr.Parse(t.NS, expr.Conv.Checker(names...))
	when, whenErr := expr.Parse(cmp.Or(t.When, "0"), expr.Conv.Checker(names...))
	return tunable{b, ns, when, t.Behaviour}, cmp.Or(err, nsErr, whenErr)
}

func (t tunable) prepare(r protocol.Request, s conv.Shape) (*backend, error) {
	_, params := profile.SplitName(r.Backend)
	if c, ok := t.Configuration(r.Backend); !ok || !c.Rule.Allows(s) || !maps.Equal(params, r.Params) {
		return nil, fmt.Errorf("%s with params %v can't run %v", r.Backend, r.Params, s)
	}
	value := func(e expr.Expr) int64 {
		return conv.Expression(e.Replace(func(name string) expr.Expr {
			if v, ok := params[name]; ok {
				return expr.Int(v)
			}
			return expr.Var(name)
		})).Value(s)
	}
	b := &backend{ns: float64(value(t.ns))}
	if value(t.when) != 0 {
		b.behaviour, b.always = t.behaviour, true
	}
	return b, nil
}
