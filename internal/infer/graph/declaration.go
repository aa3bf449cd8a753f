package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Declaration is what the file states of a value.
type Declaration struct {
	Name     string
	DType    DType
	Dims     []Dimension
	HasShape bool
}

// Dimension is a fixed size, or else open and perhaps named.
type Dimension struct {
	Size   int
	Symbol string
}

func (d Dimension) String() string {
	if d.Size > 0 {
		return strconv.Itoa(d.Size)
	}
	return fmt.Sprintf("{%.40s}", cmp.Or(d.Symbol, "?"))
}

// IsNamed reports whether an open size has a symbol. Several exporters write ? for any.
func (d Dimension) IsNamed() bool { return d.Size == 0 && d.Symbol != "" && d.Symbol != "?" }

// NamesBatch reports whether an open size is called a batch.
func (d Dimension) NamesBatch() bool {
	return d.Size == 0 && strings.Contains(strings.ToLower(d.Symbol), "batch")
}

// BatchAxis returns the open axis that looks like the batch, or -1: the one so
// named, else the first.
func (in Declaration) BatchAxis() int {
	axis := slices.IndexFunc(in.Dims, Dimension.NamesBatch)
	if axis < 0 && len(in.Dims) > 1 && in.Dims[0].Size == 0 {
		return 0
	}
	return axis
}
