package conv

import (
	"slices"
)

type column struct {
	name     string
	min      int
	required bool
}

// columns lists a shape's numbers as tables and the keyed form name them.
var columns = [...]column{
	{"n", 1, false}, {"c", 1, true}, {"h", 1, true}, {"w", 1, true}, {"m", 1, true},
	{"kh", 1, true}, {"kw", 1, true}, {"sh", 1, false}, {"sw", 1, false},
	{"ph", 0, false}, {"pw", 0, false}, {"groups", 1, false}, {"dh", 1, false}, {"dw", 1, false},
	// Negative padding at the far end leaves input unread, as benchdnn's often does.
	{"pb", -maxField, false}, {"pr", -maxField, false},
	{"transposed", 0, false}, {"oph", 0, false}, {"opw", 0, false},
}

const (
	colPH         = 9
	colPW         = 10
	colGroups     = 11
	colPB         = 14
	colPR         = 15
	colTransposed = 16
)

// row holds one number per column.
type row [len(columns)]int

// Columns returns the column names in their canonical order.
func Columns() []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}

// Values returns the shape's numbers in the order of [Columns].
func (s Shape) Values() []int {
	r := s.withDefaults() // keeps this short enough to inline, so that the slice needs no allocation
	return r[:]
}

func (s *Shape) withDefaults() row {
	s.setDefaults()
	return s.values()
}

// FromColumns builds a shape from values by column name. Columns c, h, w, m, kh
// and kw are required; the others have defaults.
func FromColumns(values map[string]int) (Shape, error) {
	var r partialRow
	var unknown []string
	for name, v := range values {
		if i := columnIndex(name); i >= 0 {
			r.set(i, v)
		} else {
			unknown = append(unknown, name)
		}
	}
	if err := r.complete(); err != nil {
		return Shape{}, err
	}
	if unknown != nil {
		return Shape{}, invalid("unknown field %.20q", slices.Min(unknown))
	}
	return r.shape()
}

// columnIndex returns -1 for an unknown name.
func columnIndex(name string) int {
	return slices.IndexFunc(columns[:], func(c column) bool { return c.name == name })
}

// partialRow is a row of which only some columns are given.
type partialRow struct {
	row
	given [len(columns)]bool
}

func (r *partialRow) set(i, v int) { r.row[i], r.given[i] = v, true }

// complete fills in the other columns.
func (r *partialRow) complete() error {
	for i := range columns {
		if !r.given[i] && columns[i].required {
			return invalid("%s is missing", columns[i].name)
		} else if !r.given[i] {
			r.row[i] = r.fallback(i)
		}
	}
	return nil
}

// fallback is the value of optional column i when it is not given. It depends
// only on earlier columns.
func (r *row) fallback(i int) int {
	switch i {
	case colPB:
		return r[colPH]
	case colPR:
		return r[colPW]
	}
	return columns[i].min
}

func (s *Shape) values() row {
	transposed := 0
	if s.Transposed {
		transposed = 1
	}
	return row{
		s.N, s.C, s.H, s.W, s.M, s.KH, s.KW, s.SH, s.SW, s.PH, s.PW, s.Groups, s.DH, s.DW,
		s.PH + s.ExtraB, s.PW + s.ExtraR, transposed, s.OPH, s.OPW,
	}
}

func (r *row) shape() (Shape, error) {
	if t := r[colTransposed]; t != 0 && t != 1 {
		return Shape{}, invalid("transposed is %d, but must be 0 or 1", t)
	}
	return Shape{
		N: r[0], C: r[1], H: r[2], W: r[3], M: r[4], KH: r[5], KW: r[6], SH: r[7], SW: r[8],
		PH: r[colPH], PW: r[colPW], Groups: r[colGroups], DH: r[12], DW: r[13],
		ExtraB: r[colPB] - r[colPH], ExtraR: r[colPR] - r[colPW],
		Transposed: r[colTransposed] == 1, OPH: r[17], OPW: r[18],
	}.canonical()
}
