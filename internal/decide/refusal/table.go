package refusal

import (
	"maps"
	"math"
	"slices"

	"github.com/convtune/convtune/internal/text/expr"
)

// What it costs to state a variable and each kind of comparison, in bits. There
// are about 2^cost as likely ones.
const (
	fieldCost     = 4
	termCost      = 5
	leastCost     = 1 // groups==1
	multipleCost  = 4 // m%8==0
	valueCost     = 5 // kh==3
	boundCost     = 6 // h<=56
	relationCost  = 2 // kh==kw
	divisorCost   = 4 // h%sh==0
	remainderCost = 8 // kh%4==3
	powerCost     = 8 // largestPower%n==0
)

// steps is the most values of a variable that are tried as a bound, and for equality.
const steps = 16

// largestPower is divisible by the powers of two alone, which rules have no other way to name.
const largestPower = 1 << 48

var moduli = []int64{2, 4, 8, 16, 32, 64, 3, 5, 6, 7, 12, 24, 48, 128, 256}

// table is some shapes, with every literal that tells any of them apart.
type table struct {
	rows      int
	variables []*variable
	literals  []literal
	// logFactorials are to base 2.
	logFactorials []float64
}

type variable struct {
	expr.Expr
	least   int64
	isField bool
	values  []float64 // by row
	cost    float64
	twins   []expr.Expr // other fields that equal this one in every row
}

// literal is a comparison, with the rows in which it holds.
type literal struct {
	expr.Expr
	rows rowSet
	cost float64
}

// newTable takes the fields of each shape.
func newTable(in space, shapes [][]int64) *table {
	t := &table{rows: len(shapes), logFactorials: make([]float64, len(shapes)+1)}
	for n := range shapes {
		t.logFactorials[n+1] = t.logFactorials[n] + math.Log2(float64(n+1))
	}
	for _, v := range in.scope.Variables {
		if v.Formula.Op() != expr.Rem {
			t.addVariable(&variable{Expr: expr.Var(v.Name), least: v.Min, isField: v.Formula == expr.Expr{}}, in.scope, shapes)
		}
	}
	named := len(t.variables)
	for _, size := range in.sizes {
		t.addVariable(&variable{Expr: size, least: 1}, in.scope, shapes)
	}
	for i, v := range t.variables {
		t.addConstants(v)
		for j := 0; j < i && i < named; j++ {
			t.addRelations(t.variables[j], v)
		}
	}
	// Of those that say the same here, the simplest stays.
	slices.SortStableFunc(t.literals, func(a, b literal) int { return int(a.cost - b.cost) })
	none := make(rowSet, (t.rows+63)/64)
	all, seen := where(t.rows, func(int) bool { return true }), map[uint64]bool{none.hash(): true}
	t.literals = slices.DeleteFunc(t.literals, func(l literal) bool {
		rows := l.rows
		if rows[0]&1 == 1 {
			rows = all.andNot(rows)
		}
		hash := rows.hash()
		repeated := seen[hash]
		seen[hash] = true
		return repeated
	})
	return t
}

func (t *table) addVariable(v *variable, scope *expr.Scope, shapes [][]int64) {
	v.values, v.cost = make([]float64, t.rows), termCost
	if v.isField {
		v.cost = fieldCost
	}
	bound := scope.Bind(v.Expr)
	for row, fields := range shapes {
		v.values[row] = float64(scope.Eval(bound, fields))
	}
	switch same := slices.IndexFunc(t.variables, func(other *variable) bool { return slices.Equal(other.values, v.values) }); {
	case slices.Min(v.values) == slices.Max(v.values):
	case slices.Max(v.values) >= 1<<53: // a larger number is not exact
	case same < 0:
		t.variables = append(t.variables, v)
	case v.isField:
		t.variables[same].twins = append(t.variables[same].twins, v.Expr)
	}
}

func (t *table) add(e expr.Expr, cost float64, holds func(row int) bool) {
	t.literals = append(t.literals, literal{e, where(t.rows, holds), cost})
}

// addConstants adds the literals that set a variable against a number.
func (t *table) addConstants(v *variable) {
	x, values := v.Expr, v.values
	equals := func(value float64, cost float64) {
		t.add(expr.Eq.Of(x, expr.Int(int64(value))), v.cost+cost, func(row int) bool { return values[row] == value })
	}
	equals(float64(v.least), leastCost)
	counts := map[float64]int{}
	for _, value := range values {
		counts[value]++
	}
	distinct := slices.Sorted(maps.Keys(counts))
	for i := range steps {
		bound := distinct[i*len(distinct)/steps]
		t.add(expr.Le.Of(x, expr.Int(int64(bound))), v.cost+boundCost, func(row int) bool { return values[row] <= bound })
	}
	inner := slices.Clone(distinct[1 : len(distinct)-1]) // a bound sets the others apart, and is more cautious
	slices.SortStableFunc(inner, func(a, b float64) int { return counts[b] - counts[a] })
	for _, value := range inner[:min(len(inner), steps)] {
		equals(value, valueCost)
	}
	pattern := func(e expr.Expr, cost float64, holds func(value float64) bool) {
		if i := slices.IndexFunc(distinct, holds); i >= 0 && slices.ContainsFunc(distinct[i+1:], holds) { // one value is no pattern
			t.add(e, v.cost+cost, func(row int) bool { return holds(values[row]) })
		}
	}
	leaves := func(modulus, remainder int64, cost float64) {
		pattern(expr.Eq.Of(expr.Rem.Of(x, expr.Int(modulus)), expr.Int(remainder)), cost, func(value float64) bool { return int64(value)%modulus == remainder })
	}
	pattern(expr.Eq.Of(expr.Rem.Of(expr.Int(largestPower), x), expr.Int(0)), powerCost, func(value float64) bool { return value != 0 && largestPower%int64(value) == 0 })
	for _, modulus := range moduli {
		leaves(modulus, 0, multipleCost)
		for remainder := int64(1); remainder < modulus && modulus <= 4; remainder++ {
			leaves(modulus, remainder, remainderCost)
		}
	}
}

// addRelations adds the literals that set one variable against another.
func (t *table) addRelations(a, b *variable) {
	t.add(expr.Eq.Of(a.Expr, b.Expr), a.cost+b.cost+relationCost, func(row int) bool { return a.values[row] == b.values[row] })
	for _, pair := range [...][2]*variable{{a, b}, {b, a}} {
		x, y := pair[0], pair[1]
		t.add(expr.Lt.Of(x.Expr, y.Expr), a.cost+b.cost+relationCost+1, func(row int) bool { return x.values[row] < y.values[row] })
		if y.isField && y.least > 0 {
			t.add(expr.Eq.Of(expr.Rem.Of(x.Expr, y.Expr), expr.Int(0)), a.cost+b.cost+divisorCost, func(row int) bool {
				return int64(x.values[row])%int64(y.values[row]) == 0
			})
		}
	}
}

var opposites = map[expr.Op]expr.Op{expr.Eq: expr.Ne, expr.Lt: expr.Ge, expr.Le: expr.Gt}

// not returns the opposite of one of the table's literals.
func (l literal) not() literal {
	return literal{opposites[l.Op()].Of(l.Args()), slices.Repeat(rowSet{^uint64(0)}, len(l.rows)).andNot(l.rows), l.cost}
}

// variable returns the one that e is, or nil.
func (t *table) variable(e expr.Expr) *variable {
	if i := slices.IndexFunc(t.variables, func(v *variable) bool { return v.Expr == e }); i >= 0 {
		return t.variables[i]
	}
	return nil
}

// span returns the least and the greatest value in some rows.
func (v *variable) span(rows []int) (low, high float64) {
	low, high = math.Inf(1), math.Inf(-1)
	for _, row := range rows {
		low, high = min(low, v.values[row]), max(high, v.values[row])
	}
	return low, high
}
