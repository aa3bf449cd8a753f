package export

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
)

// language is what differs from one export to the next, apart from its
// template. Most fields are formats for [fmt.Sprintf].
//
// Terms are whole numbers below 2^53 held in doubles. That is exact, cannot
// overflow, and spares Select the slow 64-bit integer division.
type language struct {
	template, comment, indent string

	declare                 string // name, value, meaning
	ifOpen, ifClose         string
	returns, and, not, none string

	double, floor, modulo string
	outH, outW            string
	isTransposed, isPlain string // as conditions
	transposedBit         string // as a number

	field   func(goName string) string
	literal func(s conv.Shape) string
	quote   func(text string) string
	// names returns how code refers to a backend, and to the function that holds its rule.
	names func(name string, words []string) (value, rule string)
	call  string // of that function
}

var golang = language{
	template: "go.tmpl", comment: "//", indent: "\t",
	declare: "%s := %s // %s", ifOpen: "if %s {", ifClose: "}", returns: "return %s", and: " && ", not: "!(%s)", none: `""`,
	double: "float64(%s)", floor: "math.Floor(%s / %s)", modulo: "float64(int64(%s) %% %s)",
	outH: "s.outH()", outW: "s.outW()",
	isTransposed: "s.Transposed", isPlain: "!s.Transposed", transposedBit: "s.transposedBit()",
	field:   func(name string) string { return "s." + name },
	literal: goLiteral,
	quote:   strconv.QuoteToASCII,
	names: func(_ string, words []string) (value, rule string) {
		for _, word := range words {
			value += strings.ToUpper(word[:1]) + word[1:]
		}
		return value, "fits" + value
	},
	call: "s.%s()",
}

func c99(pkg string) language {
	return language{
		template: "c.tmpl", comment: "//", indent: "    ",
		declare: "const double %s = %s; // %s", ifOpen: "if (%s) {", ifClose: "}", returns: "return %s;", and: " && ", not: "!(%s)",
		double: "(double)%s", floor: "(double)(int64_t)(%s / %s)", modulo: "(double)((int64_t)%s %% %s)",
		outH: "(double)" + pkg + "_out_h(s)", outW: "(double)" + pkg + "_out_w(s)", none: strings.ToUpper(pkg) + "_BACKEND_NONE",
		isTransposed: "s->transposed", isPlain: "!s->transposed", transposedBit: "s->transposed",
		field:   func(name string) string { return "s->" + snakeCase(name) },
		literal: func(s conv.Shape) string { return "{" + numbers(s) + "}" },
		quote:   quoteC,
		names: func(_ string, words []string) (value, rule string) {
			id := strings.Join(words, "_")
			return strings.ToUpper(pkg + "_backend_" + id), pkg + "_fits_" + id
		},
		call: "%s(s)",
	}
}

var python = language{
	template: "python.tmpl", comment: "#", indent: "    ",
	declare: "%s = %s  # %s", ifOpen: "if %s:", returns: "return %s", and: " and ", not: "not (%s)", none: "None",
	double: "float(%s)", floor: "%s // %s", modulo: "%s %% %s",
	outH: "float(s.out_h())", outW: "float(s.out_w())",
	isTransposed: "s.transposed", isPlain: "not s.transposed", transposedBit: "s.transposed",
	field:   func(name string) string { return "s." + snakeCase(name) },
	literal: func(s conv.Shape) string { return "(" + numbers(s) + ")" },
	quote:   strconv.QuoteToASCII, // Python reads all of its escapes alike
	names: func(name string, words []string) (value, rule string) {
		return strconv.QuoteToASCII(name), "_fits_" + strings.Join(words, "_")
	},
	call: "%s(s)",
}

// fieldNames are the fields of an exported shape, in order and as Go spells them.
var fieldNames = strings.Fields("N C H W M KH KW SH SW PH PW Groups DH DW ExtraB ExtraR OPH OPW Transposed")

func fieldValues(s conv.Shape) []int {
	transposed := 0
	if s.Transposed {
		transposed = 1
	}
	return []int{s.N, s.C, s.H, s.W, s.M, s.KH, s.KW, s.SH, s.SW, s.PH, s.PW, s.Groups, s.DH, s.DW, s.ExtraB, s.ExtraR, s.OPH, s.OPW, transposed}
}

func numbers(s conv.Shape) string {
	return strings.Join(strings.Fields(strings.Trim(fmt.Sprint(fieldValues(s)), "[]")), ", ")
}

func snakeCase(field string) string {
	return strings.ToLower(strings.Replace(field, "Extra", "extra_", 1))
}

func goLiteral(s conv.Shape) string {
	var set []string
	for i, v := range fieldValues(s) {
		if name := fieldNames[i]; v != 0 && name == "Transposed" {
			set = append(set, name+": true")
		} else if v != 0 {
			set = append(set, fmt.Sprintf("%s: %d", name, v))
		}
	}
	return "{" + strings.Join(set, ", ") + "}"
}

// quoteC uses octal escapes, since a hexadecimal one would swallow the digits after it.
func quoteC(text string) string {
	var quoted []byte
	for _, b := range []byte(text) {
		if b == '"' || unsafeInComment.Match([]byte{b}) {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return `"` + string(quoted) + `"`
}
