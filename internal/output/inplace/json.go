package inplace

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
)

var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|Infinity`)

func locateJSON(text []byte, path []string) (map[string]span, error) {
	// Python writes these two, which JSON lacks. A number of the same length keeps the offsets.
	text = stringOrNonFinite.ReplaceAllFunc(text, func(found []byte) []byte {
		if found[0] == '"' {
			return found
		}
		return bytes.Repeat([]byte("9"), len(found))
	})
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return nil, err
	}
	values := membersAt(text, span{to: len(text)})
	for _, part := range path {
		values = membersAt(text, values[part])
	}
	for key, at := range values {
		if text[at.from] == '{' || text[at.from] == '[' {
			values[key] = span{}
		}
	}
	return values, nil
}

// membersAt returns nil unless an object stands there. The text is valid.
func membersAt(text []byte, object span) map[string]span {
	decoder := json.NewDecoder(bytes.NewReader(text[object.from:object.to]))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil
	}
	members := map[string]span{}
	for decoder.More() {
		var value json.RawMessage
		key, _ := decoder.Token()
		_ = decoder.Decode(&value)
		end := object.from + int(decoder.InputOffset())
		members[fmt.Sprint(key)] = span{from: end - len(value), to: end}
	}
	return members
}
