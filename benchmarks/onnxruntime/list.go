package main

import (
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/internal/bench/netbench"
)

// trial is a model with one set of inputs.
type trial struct {
	file   string
	inputs []netbench.Input
}

// readTrials reads a list, or takes the file for a model. A list has tab-separated columns, among them
// file and input. An input is [NAME=][SIZES:]KIND,LOW,HIGH; ";" joins inputs, and "|" joins trials.
func readTrials(path string) (trials []trial, err error) {
	if filepath.Ext(path) != ".tsv" {
		return []trial{{file: path}}, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(string(data)))
	reader.Comma = '\t'
	rows, err := reader.ReadAll()
	if err != nil || len(rows) == 0 || !slices.Contains(rows[0], "file") || !slices.Contains(rows[0], "input") {
		return nil, fmt.Errorf("%s must be a table with the columns file and input", path)
	}
	for _, row := range rows[1:] {
		for inputs := range strings.SplitSeq(row[slices.Index(rows[0], "input")], "|") {
			t := trial{file: filepath.Join(filepath.Dir(path), row[slices.Index(rows[0], "file")])}
			for text := range strings.FieldsSeq(strings.ReplaceAll(inputs, ";", " ")) {
				in, err := parseInput(text)
				if err != nil {
					return nil, fmt.Errorf("%s: input %q: %w", path, text, err)
				}
				t.inputs = append(t.inputs, in)
			}
			trials = append(trials, t)
		}
	}
	return trials, nil
}

func parseInput(text string) (in netbench.Input, err error) {
	if name, rest, ok := strings.Cut(text, "="); ok {
		in.Name, text = name, rest
	}
	if sizes, rest, ok := strings.Cut(text, ":"); ok {
		for size := range strings.SplitSeq(sizes, "x") {
			d, err := strconv.Atoi(size)
			if err != nil {
				return in, err
			}
			in.Dims = append(in.Dims, d)
		}
		text = rest
	}
	fields := strings.Split(text, ",")
	k, ok := kinds[fields[0]]
	if !ok || len(fields) > 3 {
		return in, fmt.Errorf("%q is no KIND,LOW,HIGH", text)
	}
	for i, field := range fields[1:] {
		if k.bounds[i], err = strconv.ParseFloat(field, 64); err != nil {
			return in, err
		}
	}
	random := rand.New(rand.NewPCG(1, 0))
	in.Element = func(dims []int, i int) float64 {
		return k.bounds[0] + (k.bounds[1]-k.bounds[0])*k.level(dims, i, random.Float64())
	}
	return in, nil
}

// kinds imitate data. Each gives an element's level, from 0 to 1, between bounds that the list may replace.
var kinds = map[string]struct {
	bounds [2]float64
	level  func(dims []int, i int, noise float64) float64
}{
	"const":   {level: func([]int, int, float64) float64 { return 0 }},
	"uniform": {[2]float64{0, 1}, func(_ []int, _ int, noise float64) float64 { return noise }},
	"bytes":   {[2]float64{0, 256}, func(_ []int, _ int, noise float64) float64 { return noise }},
	"sound": {[2]float64{-0.5, 0.5}, func(_ []int, i int, noise float64) float64 {
		return 0.45 + 0.3*math.Sin(float64(i)/12) + 0.15*math.Sin(float64(i)/3.1) + 0.1*noise
	}},
	"photo": {[2]float64{0, 1}, func(dims []int, i int, noise float64) float64 {
		row, column := position(dims, i)
		return 0.45 + 0.45*math.Sin(float64(row)/23)*math.Cos(float64(column)/31) + 0.1*noise
	}},
	"text": {[2]float64{0, 1}, func(dims []int, i int, noise float64) float64 {
		if row, column := position(dims, i); row%32 >= 8 && row%32 < 24 && (column*column/7+row/6)%13 < 4 {
			return 0.1 * noise
		}
		return 1 - 0.1*noise
	}},
}

// position takes the last two axes for rows and columns, unless the last has colours. Rows count on through the planes.
func position(dims []int, i int) (row, column int) {
	if len(dims) > 2 && dims[len(dims)-1] <= 4 {
		dims, i = dims[:len(dims)-1], i/dims[len(dims)-1]
	}
	width := dims[len(dims)-1]
	return i / width, i % width
}
