package codegen

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text/expr"
)

// Language is what differs from one language to the next, apart from its
// template. Most of its strings are formats for [fmt.Sprintf].
type Language struct {
	Package string // Go's package, or the prefix of C's identifiers

	// Terms are whole numbers below 2^53, so Floats hold them exactly. Their products
	// cannot overflow, and their division is faster than that of Integers.
	Integers, Floats Arithmetic

	Return, And string
	Same        string // compares two strings
	Ranking     string // returns one of a file's Rankings
	Call        string // calls a backend's Fits
	None        string // stands for no backend
	Quote       func(text string) string

	name, comment, ifOpen string
	ifClose               []string

	// For shapes.
	access, literal    string // come before a member, and go round the values
	member, convMember func(field string) string
	reserved           *regexp.Regexp
	methods            map[string]string         // a convolution's integers that are not simply a field
	convValues         func(conv.Shape) []string // for a literal

	// For expressions; see [expr.Syntax].
	operators     map[expr.Op]string
	floors        bool
	helper        func(name string) string // a function of the template's
	bit, truncate string                   // make an integer of a condition, and of a float
	group         string                   // makes a sum an operand, if converting it does not
	continued     string                   // lets an expression span lines

	// names returns a backend's constant, and the function that holds its rule.
	names func(name string, words []string) (value, fits string)
}

// Arithmetic is how a language computes on whole numbers in one type.
type Arithmetic struct{ declare, convert string }

// Go returns the language of a Go package.
func Go(pkg string) Language {
	return Language{
		name: "go", Package: pkg, comment: "//", ifOpen: "if %s {", ifClose: []string{"}"},
		Integers: Arithmetic{"%s := %s ", "int64(%s)"},
		Floats:   Arithmetic{"%s := %s ", "float64(%s)"},
		Ranking:  "return rankings[%d] ",
		Return:   "return %s", And: " && ", Same: "%s == %s", Call: "s.%s()", None: `""`,
		bit: "bit64(%s)", truncate: "int64(%s)", group: "%s", continued: "%s",
		helper: func(name string) string { return name + "64" },
		Quote:  strconv.QuoteToASCII, access: "s.", literal: "{%s}", reserved: goReserved, convValues: goValues,
		member:     func(name string) string { return strings.ToUpper(plain(name)[:1]) + plain(name)[1:] },
		methods:    map[string]string{"oh": "s.outH()", "ow": "s.outW()", "transposed": "s.transposedBit()"},
		convMember: func(name string) string { return goField(strings.ToUpper(name)) },
		names: func(_ string, words []string) (value, fits string) {
			for _, word := range words {
				value += strings.ToUpper(word[:1]) + word[1:]
			}
			return value, "fits" + value
		},
	}
}

// C returns the language of a header for C99 or C++, whose identifiers begin with prefix.
func C(prefix string) Language {
	return Language{
		name: "c", Package: prefix, comment: "//", ifOpen: "if (%s) {", ifClose: []string{"}"},
		Integers: Arithmetic{"const int64_t %s = %s; ", "%s"},
		Floats:   Arithmetic{"const double %s = %s; ", "(double)(%s)"},
		Ranking:  "return rankings[%d]; ",
		Return:   "return %s;", And: " && ", Same: "!strcmp(%s, %s)", Call: "%s(s)",
		bit: "(int64_t)(%s)", truncate: "(int64_t)%s", group: "(%s)", continued: "%s",
		helper: func(name string) string { return prefix + "_" + name },
		None:   strings.ToUpper(prefix) + "_BACKEND_NONE", Quote: quoteC,
		access: "s->", literal: "{%s}", member: strings.Clone, convMember: strings.Clone, reserved: cReserved, convValues: fieldValues,
		methods: map[string]string{"oh": prefix + "_out_h(s)", "ow": prefix + "_out_w(s)"},
		names: func(_ string, words []string) (value, fits string) {
			id := strings.Join(words, "_")
			return strings.ToUpper(prefix + "_backend_" + id), prefix + "_fits_" + id
		},
	}
}

// Python is the language of a Python module.
var Python = Language{
	name: "python", comment: "#", ifOpen: "if %s:",
	Integers: Arithmetic{"%s = %s  ", "%s"},
	Floats:   Arithmetic{"%s = %s  ", "float(%s)"},
	Ranking:  "return _RANKINGS[%d]  ",
	Return:   "return %s", And: " and ", Same: "%s == %s", Call: "%s(s)", None: "None",
	bit: "int(%s)", truncate: "int(%s)", group: "(%s)", continued: "(\n    %s\n)",
	operators: map[expr.Op]string{expr.Quo: "//", expr.Not: "not ", expr.And: "and", expr.Or: "or"}, floors: true,
	helper: func(name string) string { return cmp.Or(map[string]string{"min": name, "max": name}[name], "_"+name) },
	Quote:  strconv.QuoteToASCII, // Python reads all of its escapes alike
	access: "s.", literal: "(%s)", member: strings.Clone, convMember: strings.Clone, reserved: pythonReserved, convValues: fieldValues,
	methods: map[string]string{"oh": "s.out_h()", "ow": "s.out_w()", "transposed": "int(s.transposed)"},
	names: func(name string, words []string) (value, fits string) {
		return strconv.QuoteToASCII(name), "_fits_" + strings.Join(words, "_")
	},
}

// goField spells an upper-case field as Go's Shape does.
var goField = strings.NewReplacer("GROUPS", "Groups", "EXTRA_", "Extra", "TRANSPOSED", "Transposed").Replace

// fieldValues returns a generated Shape's fields, in order.
func fieldValues(s conv.Shape) []string {
	return strings.Fields(fmt.Sprint(s.N, s.C, s.H, s.W, s.M, s.KH, s.KW, s.SH, s.SW, s.PH, s.PW, s.Groups, s.DH, s.DW,
		s.ExtraB, s.ExtraR, s.OPH, s.OPW, map[bool]int{true: 1}[s.Transposed]))
}

func goValues(s conv.Shape) (set []string) {
	values := fieldValues(s)
	for i, name := range strings.Fields("N C H W M KH KW SH SW PH PW Groups DH DW ExtraB ExtraR OPH OPW") {
		if values[i] != "0" {
			set = append(set, name+": "+values[i])
		}
	}
	if s.Transposed {
		set = append(set, "Transposed: true")
	}
	return set
}
