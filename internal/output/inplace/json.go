package inplace

import (
	"bytes"
	"encoding/json"
	"fmt"
)

func locateJSON(text []byte, path []string) (map[string]span, error) {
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
