package network

import (
	"errors"

	"github.com/convtune/convtune/internal/infer/program"
	"github.com/convtune/convtune/kernels"
)

// The kinds of error that callers tell apart. A damaged file is of none.
var (
	ErrInput       = errors.New("wrong input")
	ErrUnsupported = program.ErrUnsupported
	ErrMemory      = kernels.ErrMemory
)

// classified is an error of a kind that its message need not repeat.
type classified struct{ error, kind error }

func (e classified) Error() string   { return e.error.Error() }
func (e classified) Unwrap() []error { return []error{e.error, e.kind} }

// WrongInput makes an error one of the kind [ErrInput].
func WrongInput(err error) error { return classified{err, ErrInput} }
