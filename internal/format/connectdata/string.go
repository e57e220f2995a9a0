package connectdata

import (
	"bytes"
	"encoding/base64"
	"strconv"

	"tailrace/internal/extjson"
	"tailrace/internal/format/jdk"
)

// StringConverter is Connect's converter of that name, which writes what Java's
// toString gives. Times are in UTC. For bytes Java gives a memory address, and this gives base64.
type StringConverter struct {
	// JSONParts has times and arrays written as their JSON instead.
	JSONParts bool
}

var dateString = jdk.MustDateFormat("EEE MMM dd HH:mm:ss zzz y")

// Append implements Converter.
func (c StringConverter) Append(dst []byte, s *Scratch, _ string, v Value) (out []byte, null bool, err error) {
	if v.IsNull() {
		return dst, true, nil
	}
	return c.appendValue(dst, s, v), false, nil
}

func (c StringConverter) appendValue(dst []byte, s *Scratch, v Value) []byte {
	switch of := v.Schema.Type; {
	case v.IsNull():
		return append(dst, "null"...)
	case c.JSONParts && (of == Array || v.Schema.IsTemporal()):
		return append(dst, s.render(extjson.Connect, v.BSON)...)
	case v.Schema.IsTemporal():
		return dateString.Append(dst, v.Millis())
	case of == Array:
		return append(c.appendParts(append(dst, '['), s, v, ", "), ']')
	case of == Map || of == Struct && v.Schema.Schemaless:
		return append(c.appendParts(append(dst, '{'), s, v, ", "), '}')
	case of == Struct:
		return append(c.appendParts(append(dst, "Struct{"...), s, v, ","), '}')
	}
	return v.AppendText(dst, s)
}

func (c StringConverter) appendParts(dst []byte, s *Scratch, v Value, separator string) []byte {
	before := ""
	for name, part := range v.Parts() {
		if part.IsNull() && v.Schema.Type == Struct && !v.Schema.Schemaless {
			continue
		}
		dst = append(dst, before...)
		if v.Schema.Type != Array {
			dst = append(append(dst, name...), '=')
		}
		dst = c.appendValue(dst, s, part)
		before = separator
	}
	return dst
}

var (
	isoTime      = jdk.MustDateFormat("HH:mm:ss.SSS'Z'")
	isoDate      = jdk.MustDateFormat("yyyy-MM-dd")
	isoTimestamp = jdk.MustDateFormat("yyyy-MM-dd'T'HH:mm:ss.SSS'Z'")
)

// AppendText appends a value as SimpleHeaderConverter and Cast do.
func (v Value) AppendText(dst []byte, s *Scratch) []byte {
	switch of := v.Schema.Type; {
	case of == String || v.Schema.IsDecimal():
		return append(dst, v.Text(s)...)
	case v.Schema.IsTemporal():
		return isoFormat(v.Millis()).Append(dst, v.Millis())
	case of == Float32:
		return jdk.AppendDouble(dst, jdk.Widened(float32(v.Float())))
	case of == Float64:
		return jdk.AppendDouble(dst, v.Float())
	case of.Bits() > 0:
		return strconv.AppendInt(dst, v.Int(), 10)
	case of == Bytes:
		data, _ := v.Bytes() // only a decimal can fail
		return base64.StdEncoding.AppendEncode(dst, data)
	case of == Array:
		return append(v.appendTextParts(append(dst, '['), s), ']')
	case of == Struct || of == Map:
		return append(v.appendTextParts(append(dst, '{'), s), '}')
	}
	return append(dst, bytes.Trim(s.render(extjson.Connect, v.BSON), `"`)...)
}

// isoFormat goes by the value, as Connect does, so any time before 1970 loses its date.
func isoFormat(millis int64) jdk.DateFormat {
	switch {
	case millis < jdk.Day:
		return isoTime
	case millis%jdk.Day == 0:
		return isoDate
	default:
		return isoTimestamp
	}
}

func (v Value) appendTextParts(dst []byte, s *Scratch) []byte {
	before := ""
	for name, part := range v.Parts() {
		dst = append(dst, before...)
		before = ","
		if v.Schema.Type != Array {
			dst = append(appendInQuotes(dst, name), ':')
		}
		switch part = part.OrDefault(); {
		case part.IsNull():
			dst = append(dst, "null"...)
		case part.Schema.Type == String:
			dst = appendInQuotes(dst, part.Text(s))
		case part.Schema.Type == Bytes && !part.Schema.IsDecimal():
			dst = append(part.AppendText(append(dst, '"'), s), '"')
		default:
			dst = part.AppendText(dst, s)
		}
	}
	return dst
}

// appendInQuotes escapes only quotes and backslashes.
func appendInQuotes(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, b := range text {
		if b == '"' || b == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, b)
	}
	return append(dst, '"')
}
