// Package image reads the columns of a row's image, and compares values without rounding a number.
package image

import (
	"bytes"
	"slices"
	"strings"
)

// Column is a member of an image. Its bytes lie within the image's.
type Column struct {
	Name  []byte
	Value []byte
}

// Image is the columns of a JSON object, in their order.
type Image []Column

// Parse returns no columns for what is not an object.
func Parse(text []byte) Image {
	const usualColumns = 32
	columns := Append(make(Image, 0, usualColumns), text) // on the stack, so that only the copy is allocated
	return append(Image(nil), columns...)
}

// Append is Parse into the caller's list.
func Append(columns Image, text []byte) Image {
	Visit(text, func(column Column) { columns = append(columns, column) })
	return columns
}

// Get returns the value of the column of that name or, failing that, of the only one that differs in letter case. It is nil for none.
func (i Image) Get(name string) []byte {
	var found []byte
	alike := 0
	for _, column := range i {
		if string(column.Name) == name {
			return column.Value
		}
		if strings.EqualFold(string(column.Name), name) {
			found, alike = column.Value, alike+1
		}
	}
	if alike != 1 {
		return nil
	}
	return found
}

// Names lists the columns.
func (i Image) Names() []string {
	names := make([]string, len(i))
	for n, column := range i {
		names[n] = string(column.Name)
	}
	return names
}

// Difference is a column whose value an update has changed.
type Difference struct {
	Column   string
	Old, New []byte
}

// Compare lists the columns that both images have and that differ, and counts those that only after has.
func Compare(before, after Image) (changed []Difference, unknown int) {
	for n, column := range after {
		if n >= len(before) || !bytes.Equal(before[n].Name, column.Name) {
			n = slices.IndexFunc(before, func(old Column) bool { return bytes.Equal(old.Name, column.Name) })
		}
		if n < 0 {
			unknown++
		} else if !Same(before[n].Value, column.Value) {
			changed = append(changed, Difference{string(column.Name), before[n].Value, column.Value})
		}
	}
	return changed, unknown
}
