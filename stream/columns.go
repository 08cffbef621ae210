package stream

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
)

// A column is a leaf of a Parquet schema, named as "image.bytes" or "tokens".
type column struct {
	name                 string
	isBinary, isUnsigned bool
	// items has, for each list around the leaf, the definition level from which that list has an item.
	items []int
}

type columns []column

func columnsOf(schema *parquet.Schema) (all columns) {
	for _, path := range schema.Columns() {
		var c column
		var node parquet.Node = schema
		level := 0
		for _, name := range path {
			fields := node.Fields()
			if node = fields[slices.IndexFunc(fields, func(f parquet.Field) bool {
				return f.Name() == name
			})]; !node.Required() {
				level++
			}
			if node.Repeated() {
				c.items = append(c.items, level)
			}
		}
		logical := node.Type().LogicalType()
		c.name = strings.NewReplacer(".list.element", "", ".list.item", "").Replace(strings.Join(path, "."))
		c.isBinary = node.Type().Kind() == parquet.ByteArray && logical == nil
		c.isUnsigned = logical != nil && strings.HasPrefix(logical.String(), "INT(") &&
			strings.HasSuffix(logical.String(), "false)")
		all = append(all, c)
	}
	return all
}

// fieldsOf gives text and bytes as they are, a number as its digits and a list as JSON. It leaves nulls out.
// Each image in a list is a field of its own, as "pages.0".
func (all columns) fieldsOf(row parquet.Row) (fields map[string][]byte, mayBeImages []string) {
	fields = make(map[string][]byte, len(all))
	row.Range(func(index int, values []parquet.Value) bool {
		switch c := all[index]; {
		case c.items == nil && values[0].IsNull(), c.items != nil && values[0].DefinitionLevel() < c.items[0]-1:
		case c.items == nil:
			if fields[c.name] = c.appendValue([]byte{}, values[0]); c.isBinary {
				mayBeImages = append(mayBeImages, c.name)
			}
		case c.isBinary && holdsImages(values):
			for i, value := range values {
				if name := strings.TrimSuffix(c.name, ".bytes") + "." + strconv.Itoa(i); !value.IsNull() {
					fields[name], mayBeImages = bytes.Clone(value.ByteArray()), append(mayBeImages, name)
				}
			}
		default:
			fields[c.name] = c.listOf(values)
		}
		return true
	})
	return fields, mayBeImages
}

func holdsImages(values []parquet.Value) bool {
	first := slices.IndexFunc(values, func(value parquet.Value) bool { return !value.IsNull() })
	return first >= 0 && startsAsImage(values[first].ByteArray())
}

// listOf nests the values. The repetition level of each says how many lists stay open before it.
func (c column) listOf(values []parquet.Value) (list []byte) {
	open := 0
	for i, value := range values {
		for ; open > value.RepetitionLevel(); open-- {
			list = append(list, ']')
		}
		if i > 0 {
			list = append(list, ',')
		}
		for ; open < len(c.items) && value.DefinitionLevel() >= c.items[open]; open++ {
			list = append(list, '[')
		}
		switch kind := value.Kind(); {
		case open < len(c.items) && value.DefinitionLevel() == c.items[open]-1:
			list = append(list, "[]"...)
		case value.IsNull():
			list = append(list, "null"...)
		case kind == parquet.ByteArray || kind == parquet.FixedLenByteArray:
			var item any = value.ByteArray()
			if utf8.Valid(value.ByteArray()) {
				item = string(value.ByteArray())
			}
			text, _ := json.Marshal(item)
			list = append(list, text...)
		default:
			list = c.appendValue(list, value)
		}
	}
	return append(list, strings.Repeat("]", open)...)
}

func (c column) appendValue(text []byte, value parquet.Value) []byte {
	switch kind := value.Kind(); {
	case kind == parquet.ByteArray || kind == parquet.FixedLenByteArray:
		return append(text, value.ByteArray()...)
	case kind == parquet.Int32 && c.isUnsigned:
		return strconv.AppendUint(text, uint64(value.Uint32()), 10)
	case kind == parquet.Int64 && c.isUnsigned:
		return strconv.AppendUint(text, value.Uint64(), 10)
	case kind == parquet.Double:
		return strconv.AppendFloat(text, value.Double(), 'g', -1, 64)
	}
	return append(text, value.String()...)
}
