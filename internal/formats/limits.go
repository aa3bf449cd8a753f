package formats

import (
	"fmt"

	"github.com/convtune/convtune/profile"
)

const (
	maxRows      = 1_000_000 // of a list or table; distinct shapes of a log
	maxTimes     = 10_500_000
	maxKeptBytes = 420 << 20 // the garbage collector may double it
	maxLineBytes = 16 << 20
	maxCells     = 1 << 14 // in a row, as in a spreadsheet
	maxBackends  = 16_000  // so that each can have a column
	maxSolvers   = 256     // of a find-db record
	maxListed    = 256     // columns in warnings
	maxNameBytes = 200     // of a backend
	maxCount     = 1 << 40
)

var (
	errTooManyRows  = fmt.Errorf("a file may hold at most %d shapes; split it", maxRows)
	errTooManyTimes = fmt.Errorf("a file may hold at most %d times; split it", maxTimes)
	errTooLarge     = fmt.Errorf("a file's shapes, names and times may take at most %d MiB; split it", maxKeptBytes>>20)
)

// usage estimates the memory that a file's rows take.
type usage struct{ bytes, times int }

// add counts a row, and fails past a limit.
func (u *usage) add(r *row) error {
	const rowBytes, timeBytes, nameBytes = 220, 24, 16
	u.bytes += rowBytes + timeBytes*len(r.results) + len(r.untimed) + len(r.Network) + len(r.defaultBackend) + len(r.labels)
	for _, name := range r.Names {
		u.bytes += nameBytes + len(name)
	}
	if u.times += len(r.results); u.times > maxTimes {
		return errTooManyTimes
	} else if u.bytes > maxKeptBytes {
		return errTooLarge
	}
	return nil
}

// layerList holds a file's layers, within the limits.
type layerList struct {
	layers []*profile.Layer // growing a slice of values would hold them twice
	usage  *usage
	full   error // the limit that was passed
}

func (l *layerList) add(layer profile.Layer) error {
	l.layers = append(l.layers, &layer)
	if l.full = l.usage.add(&row{Layer: layer}); len(l.layers) > maxRows {
		l.full = errTooManyRows
	}
	return l.full
}

func (l *layerList) all() []profile.Layer {
	all := make([]profile.Layer, len(l.layers))
	for i, layer := range l.layers {
		all[i] = *layer
	}
	return all
}
