package stream

import "slices"

// A Filter keeps the samples whose Field holds one of Values, and spares the others their decoding.
// A lone image has no fields. A pass must be resumed under the filter that it had.
type Filter struct {
	Field  string
	Values []string
}

func (f *Filter) keeps(r record) bool {
	if f == nil {
		return true
	}
	fields := r.fields
	if r.line != nil {
		var err error
		if fields, err = fieldsOfLine(r.line); err != nil {
			return true // decoding names the fault
		}
	}
	value, has := fields[f.Field]
	return has && slices.Contains(f.Values, string(value))
}
