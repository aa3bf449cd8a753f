package conv

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Rule says which shapes a backend supports: those that meet every condition.
// The empty rule takes them all. In JSON it is a list such as ["kh==3", "ph<kh"].
type Rule []Condition

// ParseRule reads conditions of the form FIELD OP NUMBER or FIELD OP FIELD.
// OP is ==, !=, <, <=, > or >=. A field is one of [Columns], or cin or cout:
// the input and output channels of one group.
func ParseRule(conditions ...string) (Rule, error) {
	rule := make(Rule, len(conditions))
	for i, text := range conditions {
		if err := rule[i].UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
	}
	return rule, nil
}

// Allows reports whether s meets every condition.
func (r Rule) Allows(s Shape) bool {
	if len(r) == 0 {
		return true
	}
	s.setDefaults()
	values := s.values()
	field := func(i int) int {
		switch i {
		case fieldCin:
			return s.C / s.Groups
		case fieldCout:
			return s.M / s.Groups
		}
		return values[i]
	}
	for _, c := range r {
		right := c.right
		if c.rightIsField {
			right = field(right)
		}
		if !c.op.holds(field(c.left), right) {
			return false
		}
	}
	return true
}

// Condition compares a field of a shape with a number or with another field.
type Condition struct {
	left, right  int // indices into ruleFields, though right may be a number
	op           operator
	rightIsField bool
}

const fieldCin, fieldCout = len(columns), len(columns) + 1

var (
	ruleFields    = append(Columns(), "cin", "cout")
	conditionForm = regexp.MustCompile(`^\s*([a-z]+)\s*(==|!=|<=|>=|<|>)\s*([a-z]+|-?[0-9]{1,9})\s*$`)
)

// Parts returns the condition's field, its operator, and the number or field
// that it is compared with.
func (c Condition) Parts() (left, op, right string) {
	right = strconv.Itoa(c.right)
	if c.rightIsField {
		right = ruleFields[c.right]
	}
	return ruleFields[c.left], operators[c.op], right
}

// String returns the condition as [ParseRule] reads it.
func (c Condition) String() string {
	left, op, right := c.Parts()
	return left + op + right
}

// MarshalText returns the condition as [ParseRule] reads it.
func (c Condition) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads one condition; see [ParseRule].
func (c *Condition) UnmarshalText(text []byte) error {
	match := conditionForm.FindStringSubmatch(string(text))
	if match == nil {
		return fmt.Errorf("support condition %.40q is not a comparison such as kh==3 or ph<kh", text)
	}
	parsed := Condition{left: slices.Index(ruleFields, match[1]), op: operator(slices.Index(operators, match[2]))}
	var notNumber error
	if parsed.right, notNumber = strconv.Atoi(match[3]); notNumber != nil {
		parsed.right, parsed.rightIsField = slices.Index(ruleFields, match[3]), true
	}
	if parsed.left < 0 || parsed.rightIsField && parsed.right < 0 {
		return fmt.Errorf("support condition %.40q names an unknown field; the fields are %v", text, ruleFields)
	}
	*c = parsed
	return nil
}

type operator uint8

const (
	equal operator = iota
	unequal
	less
	atMost
	greater
	atLeast
)

var operators = []string{equal: "==", unequal: "!=", less: "<", atMost: "<=", greater: ">", atLeast: ">="}

func (op operator) holds(a, b int) bool {
	switch op {
	case equal:
		return a == b
	case unequal:
		return a != b
	case less:
		return a < b
	case atMost:
		return a <= b
	case greater:
		return a > b
	default:
		return a >= b
	}
}
