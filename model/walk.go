package model

import (
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/profile"
)

// branch is a node in a form that is quick to walk: small, and with products of
// a fixed length, since a loop over factors would be mispredicted at every test.
type branch struct {
	threshold float64
	then, els int32 // 0 in a leaf
	num       [5]features.Term
	den       [3]features.Term
	long      bool // the feature has more factors than those hold
}

// one fills the unused places of a product.
const one = features.Term(features.NumTerms)

func newBranches(nodes []Node) []branch {
	branches := make([]branch, len(nodes))
	for i, node := range nodes {
		b, f := &branches[i], node.If.Feature
		*b = branch{node.If.Threshold, int32(node.Then), int32(node.Else), [5]features.Term{one, one, one, one, one}, [3]features.Term{one, one, one}, false}
		b.long = copy(b.num[:], f.Num)+copy(b.den[:], f.Den) < len(f.Num)+len(f.Den)
	}
	return branches
}

// factors is the terms of a shape, followed by one.
type factors [features.NumTerms + 1]float64

func (v *factors) terms() *features.Values { return (*features.Values)(v[:]) }

func (v *factors) set(s *conv.Shape) {
	v.terms().Set(s)
	v[one] = 1
}

// locate sets the terms and the fields of a shape, unless the model's operator has no such shape.
func (m *Model) locate(s profile.Shape, v *factors, f *fields) (err error) {
	if s, err = operator.Accept(m.op, s); err != nil {
		return err
	}
	m.op.Terms().Set(v.terms(), s)
	v[one] = 1
	if c, ok := s.(conv.Shape); ok {
		f.set(c.Values()) // which then stay off the heap
	} else {
		f.set(s.Values())
	}
	return nil
}

// leaf returns the index of the leaf that a shape with these factors reaches.
func (m *Model) leaf(v *factors) int {
	for i := int32(0); ; {
		b := &m.branches[i]
		if b.then == 0 {
			return int(i)
		}
		value := v[b.num[0]] * v[b.num[1]] * v[b.num[2]] * v[b.num[3]] * v[b.num[4]] / (v[b.den[0]] * v[b.den[1]] * v[b.den[2]])
		if b.long {
			value = m.spec.Nodes[i].If.Feature.Value(v.terms())
		}
		if value <= b.threshold {
			i = b.then
		} else {
			i = b.els
		}
	}
}
