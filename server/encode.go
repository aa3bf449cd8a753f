package server

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/convtune/convtune/internal/resolve"
)

// appendDecision appends d as JSON. Reflection would cost a new shape nearly as
// much as deciding for it does, so encoding/json is left only the rare parts.
func appendDecision(b []byte, d *resolve.Decision) ([]byte, error) {
	if d.Explain != nil {
		whole := bytes.NewBuffer(b)
		out := json.NewEncoder(whole)
		out.SetEscapeHTML(false) // keeps "<=" readable
		err := out.Encode(d)
		return bytes.TrimSpace(whole.Bytes()), err
	}
	b = appendText(append(b, `{"shape":`...), d.Shape.String())
	b = appendText(append(b, `,"backend":`...), d.Backend)
	b = appendText(append(b, `,"source":`...), string(d.Source))
	b = appendList(append(b, `,"ranking":`...), d.Ranking, appendChoice)
	b = strconv.AppendBool(append(b, `,"confident":`...), d.Confident)
	b = strconv.AppendBool(append(b, `,"cached":`...), d.Cached)
	b = appendText(append(b, `,"profile":`...), d.Profile)
	b = appendText(append(b, `,"model":`...), d.Model)
	b = appendList(append(b, `,"warnings":`...), d.Warnings, appendText)
	return append(b, '}'), nil
}

func appendChoice(b []byte, c resolve.Choice) []byte {
	b = appendText(append(b, `{"backend":`...), c.Backend)
	if c.TimeUS > 0 && c.TimeUS <= math.MaxFloat64 {
		b = strconv.AppendFloat(append(b, `,"time_us":`...), c.TimeUS, 'f', -1, 64)
	}
	if c.LowerBound {
		b = append(b, `,"lower_bound":true`...)
	}
	return append(b, '}')
}

func appendList[T any](b []byte, list []T, appendItem func([]byte, T) []byte) []byte {
	b = append(b, '[')
	for i, item := range list {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendItem(b, item)
	}
	return append(b, ']')
}

func appendText(b []byte, text string) []byte {
	for _, c := range []byte(text) {
		if c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			quoted, _ := json.Marshal(text) // a string always encodes
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), text...), '"')
}
