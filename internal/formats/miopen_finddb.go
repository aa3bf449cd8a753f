package formats

import (
	"errors"
	"fmt"
	"maps"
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
	// The key is C-H-W-kernel-M-outH-outW-N-padding-stride-dilation-bias-layouts-type-direction.
	findDBKey = regexp.MustCompile(`^(\d+)-(\d+)-(\d+)-(\d+)x(\d+)-(\d+)-(\d+)-(\d+)-(\d+)-(\d+)x(\d+)-(\d+)x(\d+)-(\d+)x(\d+)` +
		`-\d+-([A-Za-z]+(?:-[A-Za-z]+-[A-Za-z]+)?)-([A-Z0-9]+)-([FBW])(?:_g(\d+))?(_c\w+)?$`)
	findDBNumbers = []string{"c", "h", "w", "kh", "kw", "m", "oh", "ow", "n", "ph", "pw", "sh", "sw", "dh", "dw"}
	volumetricKey = regexp.MustCompile(`^(\d+-){4}\d+x`)
	deviceName    = regexp.MustCompile(`gfx[0-9a-f]+(_[0-9]+)?`)
)

var dtypeAliases = map[string]string{
	"fp64": "float64", "f64": "float64", "double": "float64",
	"fp32": profile.Float32, "f32": profile.Float32, "float": profile.Float32,
	"fp16": "float16", "f16": "float16", "half": "float16",
	"bf16": "bfloat16", "bfp16": "bfloat16", "i8": "int8", "s8": "int8",
}

// DType returns a data type's usual name, such as float16 for FP16 or half.
func DType(name string) string {
	name = strings.ToLower(name)
	if usual, ok := dtypeAliases[name]; ok {
		return usual
	}
	return name
}

func isFindDB(t *text) bool { return slices.ContainsFunc(t.head, findDBLine.MatchString) }

// findDB gathers the wanted records of one file.
type findDB struct {
	dtype, layout string
	samples       []profile.Sample
	keys          map[string]bool
	solvers       map[string]string // interned names
	skipped       skipCounts
}

func readFindDB(o origin, t *text, dtype string, layout conv.Layout) (Table, error) {
	db := findDB{dtype: DType(dtype), layout: layout.String(), keys: map[string]bool{}, solvers: map[string]string{}}
	for number, line := range t.lines() {
		if err := db.add(number, strings.TrimSpace(line)); err != nil {
			return Table{}, atLine(number, err)
		}
	}
	if err := t.err(); err != nil {
		return Table{}, err
	}
	if err := db.skipped.report(o, len(db.samples)); err != nil {
		return Table{}, fmt.Errorf("for %s and %s, %w", db.dtype, db.layout, err)
	}
	table := newTable(slices.Collect(maps.Keys(db.solvers)), db.samples)
	table.Device = deviceName.FindString(filepath.Base(o.name))
	if table.Device == "" {
		table.Device, _, _ = strings.Cut(filepath.Base(o.name), ".")
	}
	return table, nil
}

func (db *findDB) add(number int, line string) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	key, entries, hasKey := strings.Cut(line, "=")
	match := findDBKey.FindStringSubmatch(key)
	switch {
	case !hasKey || key == "":
		db.skipped.add("without a key") // as MIOpen does
		return nil
	case volumetricKey.MatchString(key):
		db.skipped.add(skipVolumetric)
		return nil
	case match == nil:
		return fmt.Errorf("%.80q is not a find-db key", key)
	}
	if reason := db.skipReason(match); reason != "" {
		db.skipped.add(reason)
		return nil
	}
	db.keys[strings.Clone(key)] = true
	shape, err := findDBShape(match)
	if err != nil {
		db.skipped.addInvalid(number, err)
		return nil
	}
	measurements, err := db.measurements(entries)
	switch {
	case err != nil:
		return err
	case measurements == nil:
		db.skipped.add("without a time")
	case len(db.samples) == maxRows:
		return errTooManyRows
	default:
		db.samples = append(db.samples, profile.Sample{Shape: shape, Measurements: measurements})
	}
	return nil
}

// skipReason gives the reason to skip a 2-D key, if there is one.
func (db *findDB) skipReason(match []string) string {
	layouts, dtype, direction, casts := strings.ToLower(match[16]), DType(match[17]), match[18], match[20]
	switch {
	case direction != "F":
		return skipBackward
	case casts != "":
		return "with casts"
	case dtype != db.dtype:
		return fmt.Sprintf("of dtype %.20s", dtype)
	case strings.Trim(strings.ReplaceAll(layouts, db.layout, ""), "-") != "":
		return "of another layout"
	case db.keys[match[0]]:
		return "repeated" // MIOpen keeps the first
	}
	return ""
}

func findDBShape(match []string) (conv.Shape, error) {
	values := map[string]int{}
	for i, name := range findDBNumbers {
		values[name], _ = strconv.Atoi(match[i+1]) // too many digits give a value that the shape refuses
	}
	if groups := match[19]; groups != "" {
		values["groups"], _ = strconv.Atoi(groups)
	}
	oh, ow := values["oh"], values["ow"]
	delete(values, "oh")
	delete(values, "ow")
	s, err := conv.FromColumns(values)
	if err == nil && (s.OutH() != oh || s.OutW() != ow) {
		err = fmt.Errorf("the output is recorded as %dx%d, but would be %dx%d", oh, ow, s.OutH(), s.OutW())
	}
	return s, err
}

// measurements reads a line's entries, sorted by solver because the file
// lists the winner first, which would leak into training.
func (db *findDB) measurements(entries string) (all []profile.Measurement, err error) {
	seen := map[string]bool{}
	for entry := range strings.SplitSeq(strings.TrimSuffix(entries, ";"), ";") {
		id, rest, _ := strings.Cut(entry, ":")
		solver, values := id, strings.Split(rest, ",")
		if strings.HasPrefix(id, "miopenConvolution") { // the old form: ALGORITHM:SOLVER,time,workspace,...
			solver, values = values[0], values[1:]
		}
		if len(values) < 3 {
			return nil, fmt.Errorf("entry %.60q is not SOLVER:time,workspace,ALGORITHM", entry)
		}
		ms, errTime := strconv.ParseFloat(values[0], 64)
		workspace, errSpace := strconv.ParseUint(values[1], 10, 63)
		if errors.Join(errTime, errSpace) != nil {
			return nil, fmt.Errorf("entry %.60q needs numbers for its time and workspace", entry)
		}
		m, ok := newMeasurement(solver, ms, microseconds["ms"])
		if ok && !seen[id] && !seen[solver] {
			if m.Backend, err = db.intern(solver); err != nil {
				return nil, err
			}
			m.ScratchBytes = int(workspace)
			all = append(all, m)
		}
		seen[id], seen[solver] = true, true
	}
	slices.SortFunc(all, func(a, b profile.Measurement) int { return strings.Compare(a.Backend, b.Backend) })
	return all, nil
}

func (db *findDB) intern(solver string) (string, error) {
	if known, ok := db.solvers[solver]; ok {
		return known, nil
	}
	if len(db.solvers) == maxBackends {
		return "", errTooManyBackends
	}
	solver = strings.Clone(solver)
	db.solvers[solver] = solver
	return solver, checkBackendName(solver)
}
