package probe

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Config gives each knob a value: an int, float64, bool, string or nil.
type Config map[string]any

// Int returns the value of an integer knob, or 0 if the config has none.
func (c Config) Int(name string) int {
	n, _ := c[name].(int)
	return n
}

// Value returns that of a knob, even of an extra one that the config leaves out.
func (c Config) Value(name string) any {
	if value, has := c[name]; has || TraitsOf(name).Extra == nil {
		return value
	}
	return TraitsOf(name).Extra.Off
}

// With returns a copy in which one knob has that value.
func (c Config) With(name string, value any) Config {
	changed := maps.Clone(c)
	changed[name] = value
	return changed
}

// Without returns a copy that lacks those knobs.
func (c Config) Without(names ...string) Config {
	rest := maps.Clone(c)
	maps.DeleteFunc(rest, func(name string, _ any) bool { return slices.Contains(names, name) })
	return rest
}

// Environment returns those knobs as NAME=VALUE. One without a value stays unset.
func (c Config) Environment(names []string) (variables []string) {
	for _, name := range names {
		if c[name] != nil {
			variables = append(variables, name+"="+Text(c[name]))
		}
	}
	return variables
}

// InProcess reports whether the config asks for no workers at all.
func (c Config) InProcess() bool { return c[Workers] == 0 }

// IsIdle reports whether a knob does nothing under this config, because there are no workers.
func (c Config) IsIdle(knob string) bool {
	if !c.InProcess() {
		return false
	}
	traits := TraitsOf(knob)
	return traits.NeedsWorkers && !traits.CommonName
}

// Equal reports whether both configs hold the same knobs and values.
func (c Config) Equal(other Config) bool { return maps.Equal(c, other) }

// Same reports whether both configs run the same loader: they are equal but for idle knobs.
func (c Config) Same(other Config) bool {
	for knob, value := range c {
		if theirs, has := other[knob]; !has || value != theirs && !c.IsIdle(knob) {
			return false
		}
	}
	return len(c) == len(other)
}

// Names returns the standard knobs first, then the others by name.
func (c Config) Names() []string {
	return slices.SortedFunc(maps.Keys(c), CompareKnobs)
}

// CompareKnobs orders knob names for display.
func CompareKnobs(a, b string) int {
	standard := StandardKnobs()
	rank := func(name string) int {
		if i := slices.Index(standard, name); i >= 0 {
			return i
		}
		return len(standard)
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// String returns the config as "workers=4 prefetch=2".
func (c Config) String() string {
	parts := make([]string, 0, len(c))
	for _, name := range c.Names() {
		parts = append(parts, name+"="+FormatValue(name, c[name]))
	}
	return strings.Join(parts, " ")
}

// FormatValue writes a knob's value as a flag would take it.
func FormatValue(knob string, value any) string {
	switch v := value.(type) {
	case nil:
		return "none"
	case int:
		inBytes := TraitsOf(knob).Bytes
		if inBytes && v >= humanize.MiByte && v%humanize.MiByte == 0 {
			return strconv.Itoa(v/humanize.MiByte) + "MiB"
		}
		if inBytes && v >= 4*humanize.KiByte && v%humanize.KiByte == 0 {
			return strconv.Itoa(v/humanize.KiByte) + "KiB"
		}
	case string:
		if quoted := strconv.Quote(v); v == "" || quoted != `"`+v+`"` || strings.Contains(v, " ") {
			return quoted
		}
	}
	return fmt.Sprint(value)
}

// Text returns a value as a program gets it, in an argument or a variable.
func Text(value any) string {
	if value == nil {
		return "none"
	}
	text := fmt.Sprint(value)
	if _, isFloat := value.(float64); isFloat && !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text
}

// MarshalJSON writes the knobs in display order.
func (c Config) MarshalJSON() ([]byte, error) {
	if c == nil {
		return []byte("null"), nil
	}
	members := make([][]byte, 0, len(c))
	for _, name := range c.Names() {
		key, err := json.Marshal(name)
		if err != nil {
			return nil, err
		}
		value, err := marshalValue(c[name])
		if err != nil {
			return nil, err
		}
		members = append(members, slices.Concat(key, []byte(":"), value))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

// UnmarshalJSON keeps integers and floats apart.
func (c *Config) UnmarshalJSON(data []byte) error {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil || raw == nil {
		return err
	}
	*c = make(Config, len(raw))
	for name, text := range raw {
		value, err := unmarshalValue(text)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		(*c)[name] = value
	}
	return nil
}

// Values lists the values of one knob, with the types that a Config allows.
type Values []any

// MarshalJSON keeps integers and floats apart.
func (v Values) MarshalJSON() ([]byte, error) {
	raw := make([]json.RawMessage, len(v))
	for i, value := range v {
		var err error
		if raw[i], err = marshalValue(value); err != nil {
			return nil, err
		}
	}
	return json.Marshal(raw)
}

// UnmarshalJSON keeps integers and floats apart.
func (v *Values) UnmarshalJSON(data []byte) error {
	var raw []json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	*v = make(Values, len(raw))
	for i, text := range raw {
		var err error
		if (*v)[i], err = unmarshalValue(text); err != nil {
			return err
		}
	}
	return nil
}

// marshalValue writes 1.0 as "1.0", so that it comes back as a float in Go and in Python.
func marshalValue(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if _, isFloat := value.(float64); isFloat && !bytes.ContainsAny(text, ".e") {
		text = append(text, ".0"...)
	}
	return text, err
}

func unmarshalValue(text json.RawMessage) (any, error) {
	if n, err := strconv.Atoi(string(text)); err == nil {
		return n, nil
	}
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return nil, err
	}
	switch value.(type) {
	case nil, float64, bool, string:
		return value, nil
	}
	return nil, fmt.Errorf("%.40s is not a number, a boolean or a string", text)
}
