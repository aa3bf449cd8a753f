package formats

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var (
	// grouped is a number in thousands, with its separator and its fraction.
	grouped = regexp.MustCompile(`^([-+]?[1-9][0-9]{0,2}(?:([., '’\x{a0}\x{202f}])[0-9]{3})+)([.,][0-9]*)?$`)

	errNotNumber = errors.New("must be a number")
)

// isAmbiguous reports whether a number's one mark may be decimal or separate thousands, as in 1.234.
func isAmbiguous(cell string) bool {
	mark := len(cell) - 4
	if mark < 1 || cell[mark] != '.' && cell[mark] != ',' {
		return false
	}
	whole := cell[:mark]
	if whole[0] == '-' || whole[0] == '+' {
		whole = whole[1:]
	}
	return whole != "" && len(whole) <= 3 && whole[0] != '0' && isDigits(whole) && isDigits(cell[mark+1:])
}

func isDigits(text string) bool {
	for i := range len(text) {
		if !isDigit(text[i]) {
			return false
		}
	}
	return true
}

// notation is how one table writes its numbers.
type notation struct {
	delimiter        rune
	sawDot, sawComma bool // as the decimal mark of a number that leaves no doubt
}

// observe notes which decimal mark a cell proves, if any.
func (n *notation) observe(cell string) {
	if isAmbiguous(cell) {
		return
	}
	if _, err := parseUnambiguous(cell); err == nil {
		cell = ungroup(cell)
		n.sawDot = n.sawDot || strings.Contains(cell, ".")
		n.sawComma = n.sawComma || strings.Contains(cell, ",")
	}
}

// decimalMark returns the table's mark, and whether its numbers prove it.
func (n *notation) decimalMark() (mark string, proven bool) {
	proven = n.sawDot != n.sawComma
	if proven && n.sawComma || !proven && n.delimiter == ';' {
		return ",", proven
	}
	return ".", proven
}

// float reads a number that may have a fraction.
func (n *notation) float(cell string) (float64, error) {
	if isAmbiguous(cell) {
		mark, proven := n.decimalMark()
		if strings.Contains(cell, mark) {
			return strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
		}
		if !proven {
			return 0, errors.New("its mark could be decimal or separate thousands; save the times without separators and with 1, 2 or 4 decimals")
		}
	}
	return parseUnambiguous(cell)
}

// integer reads an integer, which a spreadsheet may have saved as 64.0 or 1,024.
func (n *notation) integer(cell string) (int, error) {
	if v, err := strconv.Atoi(cell); err == nil {
		return v, nil
	}
	certain := *n // sizes have no fractions, so the other mark separates thousands
	mark, _ := n.decimalMark()
	certain.sawDot, certain.sawComma = mark == ".", mark == ","
	v, err := certain.float(cell)
	switch {
	case err != nil || v != math.Trunc(v):
		return 0, errors.New("must be a whole number")
	case math.Abs(v) > maxCount:
		return 0, fmt.Errorf("must be at most %d", maxCount)
	}
	return int(v), nil
}

func parseUnambiguous(cell string) (float64, error) {
	if whole, fraction, ok := strings.Cut(cell, ","); ok && len(fraction) != 3 && isDigits(whole) && isDigits(fraction) {
		return parseFloat(whole + "." + fraction) // spares most decimal commas the pattern
	}
	if v, err := parseFloat(cell); err == nil && !isAmbiguous(cell) {
		return v, nil
	}
	return parseFloat(strings.ReplaceAll(strings.ReplaceAll(ungroup(cell), ",", "."), "−", "-"))
}

func parseFloat(text string) (float64, error) {
	v, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errNotNumber
	}
	return v, nil
}

// ungroup removes the separators between thousands.
func ungroup(cell string) string {
	match := grouped.FindStringSubmatch(cell)
	if match == nil {
		return cell
	}
	digits, separator, fraction := match[1], match[2], match[3]
	if strings.HasPrefix(fraction, separator) {
		return cell
	}
	// In 1,234.567 the last group is the fraction, and the first mark separates.
	if first := strings.TrimLeft(digits, "+-0123456789"); !strings.HasPrefix(first, separator) {
		separator = string([]rune(first)[0])
	}
	return strings.ReplaceAll(digits, separator, "") + fraction
}
