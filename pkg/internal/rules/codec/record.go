package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"reflect"
)

// Record is a type that is encoded so often that reflection would be much of the work. Its tags still define its form:
// the library handles whatever Fields does not expect, and gives every error. Test each with codectest.CheckRecord.
type Record interface {
	// Fields names each field in the order of its number. There are fewer than 24.
	Fields(f *Fields)
}

// ListOf returns a value that is encoded as the list would be. The function does for each element what Record's method does.
func ListOf[T any](list []T, fields func(*T, *Fields)) any { return records[T]{list, fields} }

type records[T any] struct {
	list   []T
	fields func(*T, *Fields)
}

// MarshalCBOR is for a list that Fields leaves to the library.
func (r records[T]) MarshalCBOR() ([]byte, error) { return encoder.Marshal(r.list) }

// Fields writes a record's fields, or reads them. It always writes a number, and leaves out any other value that is empty.
type Fields struct {
	// data is what has been written, or is still to be read.
	data            []byte
	reading, failed bool
	// count is how many of the present record's fields have been written, or are still to be read.
	count uint64
	// texts has the last that was read under each number, since the records of a list repeat them.
	texts [shortArguments]string
}

// The major types of CBOR, and its value true.
const (
	unsignedType = 0 << 5
	bytesType    = 2 << 5
	textType     = 3 << 5
	arrayType    = 4 << 5
	mapType      = 5 << 5
	trueValue    = "\xF5"
)

const (
	// shortArguments is how many arguments fit the first byte. The next four values there stand for 1, 2, 4 and 8 more bytes.
	shortArguments = 24
	// longestList is well within the library's limit.
	longestList = 1 << 14
)

// writeQuickly writes nothing unless it can write all.
func writeQuickly(buffer *bytes.Buffer, value any) bool {
	list, isList := value.(interface{ writeTo(*Fields) })
	record, isRecord := value.(Record)
	if !isList && !isRecord {
		return false
	}
	f := &Fields{data: buffer.AvailableBuffer()}
	if isList {
		list.writeTo(f)
	} else {
		walk(f, record, Record.Fields)
	}
	if !f.failed {
		buffer.Write(f.data)
	}
	return !f.failed
}

func (r records[T]) writeTo(f *Fields) {
	f.head(arrayType, uint64(len(r.list)))
	for i := range r.list {
		walk(f, &r.list[i], r.fields)
	}
}

// readQuickly leaves a record at its zero value unless it can read all.
func readQuickly(data []byte, value any) bool {
	record, isRecord := value.(Record)
	if !isRecord {
		return false
	}
	f := &Fields{data: bytes.Clone(data), reading: true}
	if walk(f, record, Record.Fields); f.failed || len(f.data) > 0 {
		reflect.ValueOf(record).Elem().SetZero()
		return false
	}
	return true
}

// walk writes or reads one record.
func walk[T any](f *Fields, record T, fields func(T, *Fields)) {
	outer, start := f.count, len(f.data)
	f.count = f.head(mapType, 0)
	if fields(record, f); f.reading {
		f.failed = f.failed || f.count > 0
	} else {
		f.data[start] |= byte(f.count)
	}
	f.count = outer
}

// head writes or reads a number, or the length of what follows. It reads 0 if it fails.
func (f *Fields) head(major byte, argument uint64) uint64 {
	switch {
	case f.reading:
		return f.readHead(major)
	case argument < shortArguments:
		f.data = append(f.data, major|byte(argument))
	default:
		order := bits.Len(uint(bits.Len64(argument)-1) / 8)
		end := len(f.data) + 1 + 1<<order
		f.data = binary.BigEndian.AppendUint64(append(f.data, major|byte(shortArguments+order)), argument<<(64-8<<order))[:end]
	}
	return argument
}

func (f *Fields) readHead(major byte) (argument uint64) {
	if f.failed = f.failed || len(f.data) == 0 || f.data[0]-major >= shortArguments+4; f.failed {
		return 0
	}
	first := f.data[0] - major
	if f.data = f.data[1:]; first < shortArguments {
		return uint64(first)
	}
	for _, next := range f.take(1 << (first - shortArguments)) {
		argument = argument<<8 | uint64(next)
	}
	return argument
}

func (f *Fields) take(size uint64) (taken []byte) {
	if f.failed = f.failed || size > uint64(len(f.data)); !f.failed {
		taken, f.data = f.data[:size:size], f.data[size:]
	}
	return taken
}

// begin writes a field's number if it is set. In reading, it takes the number if that comes next in one byte.
func (f *Fields) begin(number uint64, isSet bool) bool {
	if !f.reading {
		if isSet {
			f.head(unsignedType, number)
			f.count++
		}
		return isSet
	}
	if f.count == 0 || len(f.data) == 0 || uint64(f.data[0]) != number || number >= shortArguments {
		return false
	}
	f.data, f.count = f.data[1:], f.count-1
	return true
}

// Uint is a field of type uint64.
func (f *Fields) Uint(number uint64, value *uint64) {
	if !f.begin(number, true) {
		return
	}
	if argument := f.head(unsignedType, *value); f.reading {
		*value = argument
	}
}

// Int is a field of type int64.
func (f *Fields) Int(number uint64, value *int64) {
	unsigned := uint64(*value)
	f.Uint(number, &unsigned)
	if f.failed = f.failed || unsigned > math.MaxInt64; f.reading {
		*value = int64(unsigned)
	}
}

// Byte is a field of type uint8. Unlike the other numbers, it is left out if it is 0.
func (f *Fields) Byte(number uint64, value *uint8) {
	if !f.begin(number, *value != 0) {
		return
	}
	if argument := f.head(unsignedType, uint64(*value)); f.reading {
		*value, f.failed = uint8(argument), f.failed || argument > math.MaxUint8
	}
}

// Bool is a field of that type.
func (f *Fields) Bool(number uint64, value *bool) {
	switch {
	case !f.begin(number, *value):
	case f.reading:
		*value = string(f.take(1)) == trueValue
		f.failed = f.failed || !*value
	default:
		f.data = append(f.data, trueValue...)
	}
}

// Text is a field of type string.
func (f *Fields) Text(number uint64, value *string) {
	if !f.begin(number, *value != "") {
		return
	}
	if size := f.head(textType, uint64(len(*value))); f.reading {
		last := &f.texts[number%shortArguments]
		if text := f.take(size); string(text) != *last {
			*last = string(text)
		}
		*value = *last
	} else {
		f.data = append(f.data, *value...)
	}
}

// Bytes is a field of type []byte. All that one Decode reads lie in one array.
func (f *Fields) Bytes(number uint64, value *[]byte) {
	if !f.begin(number, len(*value) > 0) {
		return
	}
	if size := f.head(bytesType, uint64(len(*value))); f.reading {
		*value = f.take(size)
	} else {
		f.data = append(f.data, *value...)
	}
}

// Rare stands for a field that leaves the whole value to the library if it is set.
func (f *Fields) Rare(isSet bool) { f.failed = f.failed || isSet }

// Nested is a field that is a record, and is always written.
func Nested[T any](f *Fields, number uint64, value *T, fields func(*T, *Fields)) {
	if f.begin(number, true) {
		walk(f, value, fields)
	}
}

// List is a field that is a list of records.
func List[T any](f *Fields, number uint64, list *[]T, fields func(*T, *Fields)) {
	if !f.begin(number, len(*list) > 0) {
		return
	}
	count := f.head(arrayType, uint64(len(*list)))
	if f.failed = f.failed || count > longestList; f.reading && !f.failed {
		*list = make([]T, count)
	}
	for i := 0; i < len(*list) && !f.failed; i++ {
		walk(f, &(*list)[i], fields)
	}
}
