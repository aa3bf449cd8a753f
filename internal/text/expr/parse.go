package expr

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

const maxLength = 2000 // bytes, which also bounds the depth

// go/scanner would not do: it reads pb<-1 as a channel's arrow, and a field may be called type.
var token = regexp.MustCompile(`^\s*(?:([\pL\pN_]+(?:\.\pN*)?|[=!<>]=|&&|\|\||\S)|$)`)

var identifier = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

// IsName reports whether an expression can hold the name.
func IsName(name string) bool { return identifier.MatchString(name) }

// Parse reads an expression. If check is not nil, it is asked about each name. An
// error gives the column of the fault, counting from 1.
func Parse(text string, check func(name string) error) (Expr, error) {
	if len(text) > maxLength {
		return Expr{}, fmt.Errorf("%.40q has %d bytes, but an expression may have at most %d", text, len(text), maxLength)
	}
	p := parser{text: text, check: check}
	p.next()
	e := p.binary(1)
	if p.token != "" {
		p.expected("an operator")
	}
	return e, p.err
}

// MustParse is [Parse] for the program's own constants.
func MustParse(text string) Expr {
	e, err := Parse(text, nil)
	if err != nil {
		panic(err)
	}
	return e
}

// parser keeps its first error, after which the text seems to have ended.
type parser struct {
	text       string
	check      func(name string) error
	token      string // "" at the end
	start, end int    // of the token
	err        error
}

func (p *parser) next() {
	if p.err == nil {
		match := token.FindStringSubmatch(p.text[p.end:])
		p.token, p.end = match[1], p.end+len(match[0])
		p.start = p.end - len(p.token)
	}
}

func (p *parser) fail(at int, err error) {
	if p.err == nil {
		p.token, p.err = "", fmt.Errorf("%.200q, column %d: %w", p.text, 1+utf8.RuneCountInString(p.text[:at]), err)
	}
}

func (p *parser) expected(what string) {
	found := "the end"
	if p.token != "" {
		found = fmt.Sprintf("%.20q", p.token)
	}
	p.fail(p.start, fmt.Errorf("expected %s, but found %s", what, found))
}

func (p *parser) skip(token string) {
	if p.token != token {
		p.expected(strconv.Quote(token))
	}
	p.next()
}

// operator returns the operation from first to last that the token names, or else Number.
func (p *parser) operator(first, last Op) Op {
	for op := first; op <= last; op++ {
		if op != Not && op.String() == p.token {
			return op
		}
	}
	return Number
}

// binary reads operands that are joined by operators of at least the given precedence.
func (p *parser) binary(precedence int) Expr {
	x, last := p.unary(), Number
	for op := p.operator(Mul, Or); op != Number && ops[op].precedence >= precedence; op, last = p.operator(Mul, Or), op {
		if op.IsComparison() && last.IsComparison() { // 1<kh<5 would always hold
			p.fail(p.start, fmt.Errorf("comparisons can't be chained; join them with %s", And))
		}
		p.next()
		x = op.Of(x, p.binary(ops[op].precedence+1))
	}
	return x
}

func (p *parser) unary() (e Expr) {
	text, at, function := p.token, p.start, p.operator(Min, Max)
	switch {
	case text == "!":
		p.next()
		return Not.Of(p.unary(), Expr{})
	case text == "-":
		if p.next(); isNumber(p.token) {
			return Int(-p.unary().Int())
		}
		return Neg.Of(p.unary(), Expr{})
	case text == "(":
		p.next()
		e = p.binary(1)
		p.skip(")")
	case isNumber(text):
		v, err := strconv.ParseInt(text, 10, 64)
		if e = Int(v); err != nil {
			p.expected("a whole number below 2^63, in decimal")
		}
		p.next()
	case !IsName(text):
		p.expected("a number, a name or a bracket")
	case function != Number && strings.HasPrefix(strings.TrimSpace(p.text[p.end:]), "("):
		p.next()
		p.next()
		for e = p.binary(1); p.token == ","; {
			p.next()
			e = function.Of(e, p.binary(1))
		}
		p.skip(")")
	default:
		if e = Var(text); p.check != nil {
			if err := p.check(text); err != nil {
				p.fail(at, err)
			}
		}
		p.next()
	}
	return e
}

func isNumber(token string) bool { return token != "" && '0' <= token[0] && token[0] <= '9' }
