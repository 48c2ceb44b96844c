package coltypes

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/audit/image"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
)

const (
	decimal         = "org.apache.kafka.connect.data.Decimal"
	variableDecimal = "io.debezium.data.VariableScaleDecimal"
	// These bound the work and the growth that one value can cause. They hold for every decimal of Oracle, and up to 1,000 digits.
	mostZeros, decimalBytes = 170, 420
)

// clock is a type whose values count a unit of time.
type clock struct {
	// perSecond is 0 for days.
	perSecond int64
	format    func(seconds, nanoseconds int64) string
}

var clocks = map[string]clock{
	"io.debezium.time.Date":                   {0, formatDate},
	"org.apache.kafka.connect.data.Date":      {0, formatDate},
	"io.debezium.time.Time":                   {1e3, formatTime},
	"org.apache.kafka.connect.data.Time":      {1e3, formatTime},
	"io.debezium.time.MicroTime":              {1e6, formatTime},
	"io.debezium.time.NanoTime":               {1e9, formatTime},
	"io.debezium.time.Timestamp":              {1e3, formatTimestamp},
	"org.apache.kafka.connect.data.Timestamp": {1e3, formatTimestamp},
	"io.debezium.time.MicroTimestamp":         {1e6, formatTimestamp},
	"io.debezium.time.NanoTimestamp":          {1e9, formatTimestamp},
	"io.debezium.time.MicroDuration":          {1e6, formatDuration},
}

// Decode returns an image or a key with decimals as exact numbers, and with dates and times in ISO 8601.
// A value that does not have its type's form, such as a hashed one, stays as it is, and so does all under a nil Table.
func (t *Table) Decode(text []byte) []byte {
	if t == nil {
		return text
	}
	decoded, changed := []byte{'{'}, false
	image.Visit(text, func(column image.Column) {
		value := decodeValue(t.Columns[string(column.Name)], column.Value)
		changed = changed || !bytes.Equal(value, column.Value)
		name, _ := strictjson.Marshal(string(column.Name)) // a string always encodes
		decoded = fmt.Appendf(decoded, "%s:%s,", name, value)
	})
	if !changed || !json.Valid(text) {
		return text
	}
	decoded[len(decoded)-1] = '}'
	return decoded
}

func decodeValue(typeName string, value []byte) []byte {
	var decoded []byte
	if element, isArray := strings.CutPrefix(typeName, arrayOf); isArray {
		decoded = decodeArray(element, value)
	} else if scale, isDecimal := strings.CutPrefix(typeName, decimal+"("); isDecimal {
		decoded = decodeDecimal(value, strings.TrimSuffix(scale, ")"))
	} else if typeName == variableDecimal {
		parts := image.Parse(value)
		decoded = decodeDecimal(parts.Get("value"), string(parts.Get("scale")))
	} else if c, isClock := clocks[typeName]; isClock {
		decoded = c.decode(value)
	}
	if decoded == nil {
		return value
	}
	return decoded
}

func decodeArray(element string, value []byte) []byte {
	var values []json.RawMessage
	if !isEncoded(element) || strings.HasPrefix(element, arrayOf+arrayOf) || json.Unmarshal(value, &values) != nil {
		return nil
	}
	for i := range values {
		values[i] = decodeValue(element, values[i])
	}
	decoded, _ := strictjson.Marshal(values) // each is valid JSON
	return decoded
}

// decodeDecimal takes base64 of a big-endian number in two's complement, which counts units of the last digit.
func decodeDecimal(value []byte, scaleText string) []byte {
	var raw []byte
	scale, err := strconv.Atoi(scaleText)
	if err != nil || !bytes.HasPrefix(value, []byte(`"`)) || json.Unmarshal(value, &raw) != nil ||
		len(raw) == 0 || len(raw) > decimalBytes || scale < -mostZeros || scale > mostZeros+3*len(raw) {
		return nil
	}
	units := new(big.Int).SetBytes(raw)
	if raw[0] >= 0x80 {
		units.Sub(units, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(scale, -scale))), nil)
	if scale < 0 {
		return units.Mul(units, power).Append(nil, 10)
	}
	return []byte(new(big.Rat).SetFrac(units, power).FloatString(scale))
}

func (c clock) decode(value []byte) []byte {
	const secondsPerDay, mostDays = 24 * 60 * 60, 1 << 31
	count, err := strconv.ParseInt(string(value), 10, 64)
	var text string
	switch {
	case err != nil:
	case c.perSecond > 0:
		text = c.format(count/c.perSecond, count%c.perSecond*(1e9/c.perSecond))
	case -mostDays < count && count < mostDays:
		text = c.format(count*secondsPerDay, 0)
	}
	if text == "" {
		return nil
	}
	return strconv.AppendQuote(nil, text)
}

func formatDate(seconds, _ int64) string { return formatInstant(seconds, 0, time.DateOnly) }

// formatTimestamp gives no zone, since the column has none.
func formatTimestamp(seconds, nanoseconds int64) string {
	return formatInstant(seconds, nanoseconds, "2006-01-02T15:04:05.999999999")
}

// formatInstant leaves out the years that have no plain form in ISO 8601, such as those that stand for infinity.
func formatInstant(seconds, nanoseconds int64, layout string) string {
	if instant := time.Unix(seconds, nanoseconds).UTC(); instant.Year() >= 0 && instant.Year() <= 9999 {
		return instant.Format(layout)
	}
	return ""
}

// formatTime also takes MySQL's times, which can be negative or longer than a day.
func formatTime(seconds, nanoseconds int64) string {
	sign, seconds, fraction := unsigned(seconds, nanoseconds)
	return fmt.Sprintf("%s%02d:%02d:%02d%s", sign, seconds/3600, seconds/60%60, seconds%60, fraction)
}

func formatDuration(seconds, nanoseconds int64) string {
	sign, seconds, fraction := unsigned(seconds, nanoseconds)
	return fmt.Sprintf("%sPT%dH%dM%d%sS", sign, seconds/3600, seconds/60%60, seconds%60, fraction)
}

func unsigned(seconds, nanoseconds int64) (sign string, whole int64, fraction string) {
	if seconds < 0 || nanoseconds < 0 {
		sign, seconds, nanoseconds = "-", -seconds, -nanoseconds
	}
	return sign, seconds, strings.TrimSuffix(strings.TrimRight(fmt.Sprintf(".%09d", nanoseconds), "0"), ".")
}
