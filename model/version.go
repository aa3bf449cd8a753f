package model

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// versionOf hashes canonical content. Versions are stored in users' files, so
// nothing in this file may change its output.
func versionOf(content []byte) string {
	var escaped bytes.Buffer
	json.HTMLEscape(&escaped, content)
	return fmt.Sprintf("%.4x", sha256.Sum256(escaped.Bytes()))
}

// canonicalContent returns a model file without its header, in one spelling. It
// looks at the JSON alone, not at [Spec], so every release gets the same bytes.
func canonicalContent(document []byte) ([]byte, error) {
	var content map[string]any
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	if err := decoder.Decode(&content); err != nil {
		return nil, err
	}
	delete(content, "convtune_model")
	delete(content, "version")

	var spaced, compact bytes.Buffer
	encoder := json.NewEncoder(&spaced)
	encoder.SetEscapeHTML(false) // keeps "<=" readable
	if err := writeCanonical(&spaced, encoder, content); err != nil {
		return nil, err
	}
	err := json.Compact(&compact, spaced.Bytes())
	return compact.Bytes(), err
}

// writeCanonical orders each object's keys, and spells strings and numbers as
// the encoder does, which must write to out.
func writeCanonical(out *bytes.Buffer, encoder *json.Encoder, value any) (err error) {
	switch v := value.(type) {
	case map[string]any:
		out.WriteByte('{')
		for i, key := range slices.SortedFunc(maps.Keys(v), compareKeys) {
			if i > 0 {
				out.WriteByte(',')
			}
			err = cmp.Or(err, encoder.Encode(key), out.WriteByte(':'), writeCanonical(out, encoder, v[key]))
		}
		out.WriteByte('}')
	case []any:
		out.WriteByte('[')
		for i, item := range v {
			if i > 0 {
				out.WriteByte(',')
			}
			err = cmp.Or(err, writeCanonical(out, encoder, item))
		}
		out.WriteByte(']')
	case json.Number:
		if !strings.ContainsAny(v.String(), ".eE") { // a float64 would round a long integer
			out.WriteString(v.String())
			return nil
		}
		number, outOfRange := v.Float64()
		return cmp.Or(outOfRange, encoder.Encode(number))
	default:
		return encoder.Encode(v)
	}
	return err
}

// firstKeys are the keys that format 1 began with, in the order in which it
// wrote them. Never add to them: later keys follow in alphabetical order.
var firstKeys = strings.Fields(`
	machine settings backends learner if then else ranking shapes max_leaves held_out features nodes measured work costs
	cpu arch isa l1 l2 l3 threads layout dtype include_setup name version rule inferred
	regret total_regret accuracy single single_regret default_regret
	feature share min max tariffs corrections error when rates tests percent`)

func compareKeys(a, b string) int {
	place := func(key string) uint { return uint(slices.Index(firstKeys, key)) } // -1 becomes the largest
	return cmp.Or(cmp.Compare(place(a), place(b)), cmp.Compare(a, b))
}
