package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/convtune/convtune/conv"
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

// DeclarationError is an author's mistake in a [Declaration].
type DeclarationError struct {
	Backend string
	Err     error
}

func (e *DeclarationError) Error() string { return fmt.Sprintf("backend %.70q: %v", e.Backend, e.Err) }

// Parse reads the declaration. A fault in an expression has its column in the author's own text.
func (d Declaration) Parse() (profile.Backend, error) {
	b := profile.Backend{Name: d.Name, Version: d.Version}
	if err := b.Params.UnmarshalText([]byte(d.Params)); err != nil {
		return b, &DeclarationError{d.Name, err}
	}
	var names []string
	for _, param := range b.Params {
		names = append(names, param.Name)
	}
	known := expr.Conv.Checker(names...)
	for _, text := range d.Rule {
		var c conv.Condition
		if _, err := expr.Parse(text, known); err != nil {
			return b, &DeclarationError{d.Name, fmt.Errorf("rule %w", err)}
		} else if err := c.UnmarshalText([]byte(text)); err != nil {
			return b, &DeclarationError{d.Name, err}
		}
		b.Rule = append(b.Rule, c)
	}
	if strings.TrimSpace(d.Workspace) != "" {
		e, err := expr.Parse(d.Workspace, known)
		if b.Workspace = conv.Expression(e); err != nil {
			return b, &DeclarationError{d.Name, fmt.Errorf("workspace %w", err)}
		}
	}
	return b, nil
}

// Offers are the backends of a hello. Reading them fails with a [DeclarationError] that names the bad one.
type Offers []profile.Backend

// UnmarshalJSON reads declarations. Parameters may also be an object of lists, and a workspace a number.
func (o *Offers) UnmarshalJSON(data []byte) error {
	var list []json.RawMessage
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	*o = nil
	for _, item := range list {
		var d struct {
			Declaration
			Params    json.RawMessage
			Workspace any
		}
		var params profile.Params
		in := json.NewDecoder(bytes.NewReader(item))
		in.UseNumber()
		err := in.Decode(&d)
		if err == nil && d.Params != nil {
			err = json.Unmarshal(d.Params, &params)
		}
		if err != nil {
			return &DeclarationError{d.Name, err}
		}
		if d.Declaration.Params = params.String(); d.Workspace != nil {
			d.Declaration.Workspace = fmt.Sprint(d.Workspace)
		}
		b, err := d.Parse()
		if err != nil {
			return err
		}
		*o = append(*o, b)
	}
	return nil
}
