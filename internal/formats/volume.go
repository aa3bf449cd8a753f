package formats

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
)

// A table with a third axis is refused, since dropping that axis would give other shapes.

// Normalized titles of the third axis, which may be called depth, z, time or frames.
var (
	depthSize = regexp.MustCompile(`^(in|input|out|output|image|kernel|kernelsize|ksize|filter|fil|stride|convstride|dilation|dilate)(d|z|t|depth|frames)$|` +
		`^(num)?(depth|frames|slices)$|^([iokfsd]d|[ks][tz]|z|t|di|do|d(in|out|stride|dilation)|depth(in|out|stride|dilation))$`)
	depthPadding = regexp.MustCompile(`^(out|output)?(pad|padding)(d|z|t|depth|front|back)$|^(o?pd|dpad|depthpad(ding)?)$`)
	volumeName   = regexp.MustCompile(`^(ncdhw|ndhwc|(torch)?channelslast3d|(torch)?(nn)?(de)?(conv)?(transposed?)?3d)$`)
)

// depthSiblings are the titles beside which one that has other uses is the depth's.
var depthSiblings = map[string]string{"id": "ih", "sd": "sh", "st": "sh", "sz": "sh", "t": "r"}

// depthColumn is a column of the third axis, with the most that it holds in a 2-D row.
type depthColumn struct{ index, flat int }

// findDepths returns the columns of a third axis.
func (h *header) findDepths() (depths []depthColumn) {
	names := make([]string, len(h.titles))
	for i, title := range h.titles {
		names[i] = normalizeTitle(title)
		if name, gloss, ok := strings.Cut(title, "("); ok && !depthSize.MatchString(names[i]) && !depthPadding.MatchString(names[i]) {
			if _, isTime := parseTimeTitle(title, false); !isTime && !strings.Contains(strings.ToLower(gloss), "dilat") {
				names[i] = normalizeTitle(name)
			}
		}
	}
	for i, name := range names {
		sibling, doubtful := depthSiblings[name]
		switch {
		case doubtful && !slices.Contains(names, sibling):
		case depthPadding.MatchString(name) && h.holdsSizes(i):
			depths = append(depths, depthColumn{i, 0})
		case depthSize.MatchString(name) && h.holdsSizes(i) && (!doubtful || h.isBesideSize(i)):
			depths = append(depths, depthColumn{i, 1})
		}
	}
	if i := slices.Index(names, "d"); i >= 0 && (depths != nil || !h.isDilation(i)) {
		depths = append(depths, depthColumn{i, 1})
	}
	return depths
}

// holdsSizes reports whether a column starts with whole numbers, as one of times or spreads would not.
func (h *header) holdsSizes(column int) bool {
	return !slices.ContainsFunc(h.firstRows, func(cells []string) bool {
		_, err := (&notation{delimiter: h.delimiter}).integer(cells[column])
		return err != nil && !isMissing(cells[column])
	})
}

// isBesideSize tells id and sd among a shape's columns from a row's number before them, or a spread after a time.
func (h *header) isBesideSize(column int) bool {
	if column == 0 {
		return len(h.titles) > 1 && normalizeTitle(h.titles[1]) == "ih"
	}
	names := columnsByTitle[normalizeTitle(h.titles[column-1])]
	return normalizeTitle(h.titles[column]) == "t" || names != nil && slices.Contains(conv.Columns(), names[0])
}

// isDilation reports whether the column d is plainly that: it is the only one, it comes
// after the kernel, and it follows a stride or a padding too, or is at times as small as 2.
func (h *header) isDilation(column int) bool {
	before := map[string]bool{}
	for i, title := range h.titles {
		name, _, _ := strings.Cut(title, "(")
		for _, field := range slices.Concat(columnsByTitle[normalizeTitle(name)], glossedColumns(title, nil)) {
			if field == "dh" && i != column {
				return false
			}
			before[field] = before[field] || i < column
		}
	}
	isSmall := func(cells []string) bool {
		v, err := (&notation{delimiter: h.delimiter}).integer(cells[column])
		return err != nil || v <= 2 // or a pair, as no depth is
	}
	return !strings.Contains(strings.ToLower(h.titles[column]), "depth") &&
		(before["sh"] || before["ph"] || before["kh"] && slices.ContainsFunc(h.firstRows, isSmall))
}

// checkFlat refuses a row that has a third axis.
func (s *sheet) checkFlat(cells []string) error {
	for _, column := range s.depths {
		cell := cells[column.index]
		if v, err := s.notation.integer(cell); isMissing(cell) || err == nil && v <= column.flat {
			continue
		} else if normalizeTitle(s.titles[column.index]) == "d" && len(s.depths) == 1 {
			return fmt.Errorf("%w; if it is a dilation, call it that", s.errVolume(column.index, cell))
		}
		return s.errVolume(column.index, cell)
	}
	for _, column := range s.sizes {
		if cell := cells[column.index]; len(cell) > 4 && len(column.names) == 2 && len(axesOf(cell)) == 3 {
			return s.errVolume(column.index, cell)
		}
	}
	for _, i := range s.ignored {
		if cell := cells[i]; strings.ContainsAny(cell, "dD") && volumeName.MatchString(normalizeTitle(cell)) {
			return s.errVolume(i, cell)
		}
	}
	return nil
}

func (h *header) errVolume(column int, cell string) error {
	return fmt.Errorf("column %.40q is %.20q, so the table is 3-D; read it as an operator of its own, with --operator and --fields", h.titles[column], cell)
}
