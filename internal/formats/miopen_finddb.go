package formats

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

var (
	findDBLine = regexp.MustCompile(`^\s*(\d+-){3,4}\d+(x\d+){1,2}-[^=\s]+=`)
	// findDBEnd is what follows a key's numbers: layouts, type, direction, groups and casts.
	// Mixed types are the input's, the weights' and the output's, one after another.
	findDBEnd  = regexp.MustCompile(`^([A-Za-z]+(?:-[A-Za-z]+-[A-Za-z]+)?)-([A-Z]+[0-9]+)[A-Z0-9]*-([FBW])(?:_g(\d{1,9}))?(_c\w+)?$`)
	deviceName = regexp.MustCompile(`gfx[0-9a-f]+(_[0-9]+)?`)
)

func isFindDB(t *textReader) bool { return slices.ContainsFunc(t.head, findDBLine.MatchString) }

// findDBKind is what the end of a key says.
type findDBKind struct {
	Settings // the layout is "mixed" or the like if it is not one of ours
	groups   int
	casts    bool
}

// eachFindDBRecord calls visit with each 2-D record of the wanted pass, and its entries.
func eachFindDBRecord(t *textReader, db *tally, visit func(s conv.Shape, kind findDBKind, entries string) error) error {
	rows := 0
	for number, line := range t.lines() {
		line = strings.TrimSpace(line)
		key, entries, hasKey := strings.Cut(line, "=")
		if line == "" || line[0] == '#' {
			continue
		} else if !hasKey || key == "" {
			db.skip("without a key") // as MIOpen does
			continue
		} else if rows++; rows > maxRows {
			return atLine(number, errTooManyRows)
		}
		numbers, end := leadingNumbers(make([]int, 0, 17), key)
		kind, ok := parseFindDBKind(end)
		switch {
		case len(numbers) > 16: // 22, or 21 in old files
			db.skip(skipVolumetric)
		case len(numbers) != 16 || !ok:
			return atLine(number, fmt.Errorf("%.80q is not a find-db key", key))
		case db.takes(kind.Pass):
			if shape, err := findDBShape(numbers, kind); err != nil {
				db.skipBad(number, err)
			} else if err := visit(shape, kind, entries); err != nil {
				return atLine(number, err)
			}
		}
	}
	return t.err()
}

// leadingNumbers appends the numbers of a key, each of which a dash or an x follows.
func leadingNumbers(numbers []int, key string) (_ []int, rest string) {
	for len(numbers) < cap(numbers) {
		digits := len(key) - len(strings.TrimLeft(key, "0123456789"))
		if digits == 0 || digits == len(key) || key[digits] != '-' && key[digits] != 'x' {
			break
		}
		n, _ := strconv.Atoi(key[:digits]) // too many digits give a value that the shape refuses
		numbers, key = append(numbers, n), key[digits+1:]
	}
	return numbers, key
}

func parseFindDBKind(end string) (findDBKind, bool) {
	match := findDBEnd.FindStringSubmatch(end)
	if match == nil {
		return findDBKind{}, false
	}
	layouts := slices.Compact(strings.Split(strings.ToLower(match[1]), "-"))
	kind := findDBKind{Settings{DType: UsualDType(match[2]), Layout: fmt.Sprintf("%.20s", strings.Join(layouts, "-"))}, 1, match[5] != ""}
	kind.Pass, _ = parsePass(match[3])
	if match[4] != "" {
		kind.groups, _ = strconv.Atoi(match[4])
	}
	return kind, true
}

// findDBShape reads C-H-W-kernel-M-outH-outW-N-padding-stride-dilation-bias. A
// backward record has the output's sizes first.
func findDBShape(v []int, kind findDBKind) (conv.Shape, error) {
	in, out := v[0:3], v[5:8]
	if kind.Pass != forward {
		in, out = out, in
	}
	if min(v[8], v[11], v[12], v[13], v[14], kind.groups) < 1 { // which Normalize would take for a default
		return conv.Shape{}, errors.New("the batch, strides, dilations and groups must be at least 1")
	}
	s, err := conv.Shape{
		N: v[8], C: in[0], H: in[1], W: in[2], M: out[0], KH: v[3], KW: v[4],
		PH: v[9], PW: v[10], SH: v[11], SW: v[12], DH: v[13], DW: v[14], Groups: kind.groups,
	}.Normalize()
	if err == nil && (s.OutH() != out[1] || s.OutW() != out[2]) {
		err = fmt.Errorf("the output is recorded as %dx%d, but would be %dx%d", out[1], out[2], s.OutH(), s.OutW())
	}
	return s, err
}

// readFindDBShapes lists each shape once, whatever its dtypes and layouts.
func readFindDBShapes(o origin, t *textReader, wanted Settings) (Source, error) {
	db := &tally{wanted: wanted}
	rows, seen := layerList{usage: new(usage)}, shapeIndex{}
	err := eachFindDBRecord(t, db, func(s conv.Shape, kind findDBKind, _ string) error {
		db.note(kind.Settings, 1)
		if _, isNew := seen.number(s, ""); !isNew {
			return nil
		}
		return rows.add(profile.Layer{Shape: s, Count: 1})
	})
	if err != nil {
		return nil, err
	}
	return rowSource(rows.all()), db.report(o, len(rows.layers))
}

// readFindDB reads the times of one dtype, layout and pass. Its backends are the solvers.
func readFindDB(o origin, t *textReader, wanted Settings) (*Table, error) {
	db := &tally{wanted: wanted}
	wanted = wanted.Or(Settings{DType: defaultSettings.DType, Layout: defaultSettings.Layout, Pass: forward})
	table := newTable(wanted, new(usage))
	if table.Device = deviceName.FindString(filepath.Base(o.name)); table.Device == "" {
		table.Device, _, _ = strings.Cut(filepath.Base(o.name), ".")
	}
	table.exhaustive, table.Sparse = true, true // a record has one solver of each algorithm
	seen := shapeIndex{}
	var times []profile.Measurement
	err := eachFindDBRecord(t, db, func(s conv.Shape, kind findDBKind, entries string) (err error) {
		if conflict := kind.Conflict(wanted); conflict != "" {
			db.skip("of " + conflict)
		} else if kind.casts {
			db.skip("with casts")
		} else if _, isNew := seen.number(s, ""); !isNew {
			db.skip("repeated") // MIOpen keeps the first
		} else if times, err = appendEntries(times[:0], entries); len(times) == 0 {
			db.skip("without a time")
		} else if err == nil {
			err = table.add(&row{Layer: profile.Layer{Shape: s}}, times)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := db.report(o, len(table.rows)); err != nil {
		return nil, fmt.Errorf("for %s and %s, %w; choose others with --dtype and --layout", wanted.DType, wanted.Layout, err)
	}
	return table, nil
}

// appendEntries reads a line's entries, sorted by solver because the file lists
// the winner first, which would leak into training.
func appendEntries(all []profile.Measurement, entries string) ([]profile.Measurement, error) {
	seen := make([]string, 0, 32)
	for entry := range strings.SplitSeq(strings.TrimSuffix(entries, ";"), ";") {
		id, rest, _ := strings.Cut(entry, ":")
		solver := id
		if strings.HasPrefix(id, "miopenConvolution") { // the old form: ALGORITHM:SOLVER,time,workspace,...
			solver, rest, _ = strings.Cut(rest, ",")
		}
		time, rest, _ := strings.Cut(rest, ",")
		space, _, whole := strings.Cut(rest, ",")
		ms, errTime := strconv.ParseFloat(time, 64)
		workspace, errSpace := strconv.ParseUint(space, 10, 63)
		switch {
		case !whole:
			return all, fmt.Errorf("entry %.60q is not SOLVER:time,workspace,ALGORITHM", entry)
		case errTime != nil || errSpace != nil:
			return all, fmt.Errorf("entry %.60q needs numbers for its time and workspace", entry)
		case len(seen) > 2*maxSolvers:
			return all, fmt.Errorf("a record may have at most %d entries", maxSolvers)
		}
		if m, ok := newMeasurement(solver, ms, microseconds["ms"]); ok && !slices.Contains(seen, id) && !slices.Contains(seen, solver) {
			m.ScratchBytes = int(workspace)
			all = append(all, m)
		}
		seen = append(seen, id, solver)
	}
	slices.SortFunc(all, func(a, b profile.Measurement) int { return strings.Compare(a.Backend, b.Backend) })
	return all, nil
}
