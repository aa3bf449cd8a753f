package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/text/expr"
	"github.com/convtune/convtune/profile"
)

// Declaration is a backend as its author writes it.
type Declaration struct {
	Name, Version string
	Params        string
	Rule          []string
	Workspace     string
}

// OperatorDeclaration is an operator as its author writes it, but for its name.
type OperatorDeclaration struct {
	Fields string   `json:"fields,omitempty"` // such as M=1..4096,transposed=0..1
	Work   string   `json:"work,omitempty"`
	Rule   []string `json:"rule,omitempty"`
}

// DeclarationError is an author's mistake in a declaration.
type DeclarationError struct {
	Kind, Name string
	Err        error
}

func (e *DeclarationError) Error() string { return fmt.Sprintf("%s %.70q: %v", e.Kind, e.Name, e.Err) }

// Parse reads the declaration of the named operator. That of convolution is nil.
func (d OperatorDeclaration) Parse(name string) (_ *profile.Operator, err error) {
	if name == "" || name == workload.Conv {
		return nil, nil
	}
	o := &profile.Operator{Name: name}
	if o.Fields, err = operator.ParseRanges(d.Fields); err == nil && slices.ContainsFunc(o.Fields, func(f profile.Field) bool {
		return f.Min == -profile.FieldLimit || f.Max == profile.FieldLimit
	}) {
		err = fmt.Errorf("its fields are %.200q, but each needs a range with both ends, as in M=1..4096,transposed=0..1", d.Fields)
	}
	if err == nil {
		if err := o.Check(); err != nil {
			return nil, &DeclarationError{"operator", name, errors.Unwrap(err)}
		}
		o.Rule, o.Work, err = parseExpressions(o.Scope().Checker(), d.Rule, "work", d.Work)
	}
	if err != nil {
		return nil, &DeclarationError{"operator", name, err}
	}
	return o, nil
}

// declare is the inverse of [OperatorDeclaration.Parse].
func declare(o *profile.Operator) (d OperatorDeclaration) {
	if d.Fields = operator.FormatRanges(o.Fields); o.Work != (conv.Expression{}) {
		d.Work = o.Work.String()
	}
	for _, c := range o.Rule {
		d.Rule = append(d.Rule, c.String())
	}
	return d
}

// Parse reads the declaration of a backend for an operator, which is nil for convolution.
func (d Declaration) Parse(op *profile.Operator) (b profile.Backend, err error) {
	b = profile.Backend{Name: d.Name, Version: d.Version}
	if err = b.Params.UnmarshalText([]byte(d.Params)); err == nil {
		var names []string
		for _, param := range b.Params {
			names = append(names, param.Name)
		}
		b.Rule, b.Workspace, err = parseExpressions(op.Scope().Checker(names...), d.Rule, "workspace", d.Workspace)
	}
	if err != nil {
		return b, &DeclarationError{"backend", d.Name, err}
	}
	return b, nil
}

// parseExpressions reads a rule, and an optional number. A fault has its column in the author's own text.
func parseExpressions(known func(string) error, conditions []string, title, number string) (rule conv.Rule, value conv.Expression, err error) {
	for _, text := range conditions {
		var c conv.Condition
		if _, err := expr.Parse(text, known); err != nil {
			return nil, value, fmt.Errorf("rule %w", err)
		} else if err := c.UnmarshalText([]byte(text)); err != nil {
			return nil, value, err
		}
		rule = append(rule, c)
	}
	if strings.TrimSpace(number) == "" {
		return rule, value, nil
	}
	e, err := expr.Parse(number, known)
	if err != nil {
		return nil, value, fmt.Errorf("%s %w", title, err)
	}
	return rule, conv.Expression(e), nil
}

// ParseReply reads the line that answers a request. A mistake in what a hello declares is a [DeclarationError].
func ParseReply(op Op, line []byte) (r Reply, err error) {
	if op != Hello {
		err = json.Unmarshal(line, &r)
		return r, err
	}
	hello := struct {
		*Reply
		Backends []json.RawMessage `json:"backends"`
	}{Reply: &r}
	err = json.Unmarshal(line, &hello)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && strings.Contains(wrong.Field, "OperatorDeclaration") {
		return r, &DeclarationError{"operator", r.Operator, errors.New(`declare it as in "fields":"M=1..64,N=1..64","work":"M*N","rule":["M<=N"]`)}
	} else if err == nil && r.Error+r.Unsupported == "" {
		r.Declared, err = r.Parse(r.Operator)
	}
	for i := 0; i < len(hello.Backends) && err == nil; i++ {
		var b profile.Backend
		b, err = parseOffer(r.Declared, hello.Backends[i])
		r.Backends = append(r.Backends, b)
	}
	return r, err
}

// parseOffer reads a [Declaration]. Parameters may also be an object of lists, and a workspace a number.
func parseOffer(op *profile.Operator, data []byte) (profile.Backend, error) {
	var d struct {
		Declaration
		Params    json.RawMessage
		Workspace any
	}
	var params profile.Params
	in := json.NewDecoder(bytes.NewReader(data))
	in.UseNumber()
	err := in.Decode(&d)
	if err == nil && d.Params != nil {
		err = json.Unmarshal(d.Params, &params)
	}
	if err != nil {
		return profile.Backend{}, &DeclarationError{"backend", d.Name, err}
	}
	if d.Declaration.Params = params.String(); d.Workspace != nil {
		d.Declaration.Workspace = fmt.Sprint(d.Workspace)
	}
	return d.Parse(op)
}
