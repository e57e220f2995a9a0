package jdk

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// DateFormat is a SimpleDateFormat in UTC and in the locale of the United States.
type DateFormat []datePart

// datePart is a run of one pattern letter, or else literal text.
type datePart struct {
	letter  byte
	count   int
	literal string
}

// NewDateFormat reads a pattern.
func NewDateFormat(pattern string) (format DateFormat, err error) {
	quoted := false
	for rest := pattern; rest != ""; {
		part, length := datePart{literal: rest[:1]}, 1
		switch b := rest[0]; {
		case strings.HasPrefix(rest, "''"):
			length = 2
		case b == '\'':
			quoted = !quoted
			rest = rest[1:]
			continue
		case !quoted && b|0x20 >= 'a' && b|0x20 <= 'z':
			length = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			part = datePart{letter: b, count: length}
			if !strings.ContainsRune("GyYMLwDdEuaHkKhmsSzZX", rune(b)) || b == 'X' && length > 3 {
				return nil, fmt.Errorf("%q has %s, which is not reproduced: put text in single quotes", pattern, rest[:length])
			}
		}
		format = append(format, part)
		rest = rest[length:]
	}
	if quoted {
		return nil, fmt.Errorf("%q has a quote that is not closed", pattern)
	}
	return format, nil
}

// MustDateFormat is NewDateFormat for a constant.
func MustDateFormat(pattern string) DateFormat {
	format, err := NewDateFormat(pattern)
	if err != nil {
		panic(err)
	}
	return format
}

// Append appends a time, which is in milliseconds since 1970.
func (f DateFormat) Append(dst []byte, millis int64) []byte {
	day, within := SplitDay(millis)
	at := moment{dateOf(day), day, within}
	for _, part := range f {
		if part.isNumber() {
			dst = appendPadded(dst, at.number(part), part.count)
		} else {
			dst = append(dst, at.text(part)...)
		}
	}
	return dst
}

func (p datePart) isNumber() bool {
	return p.letter != 0 && !strings.ContainsRune("GEazZX", rune(p.letter)) && (p.count < 3 || p.letter != 'M' && p.letter != 'L')
}

type moment struct {
	date
	sinceEpoch, millis int64 // its day, and the time within that
}

func (m moment) number(p datePart) int64 {
	// A week belongs to the year of its Saturday.
	hour, saturday := m.millis/3_600_000, m.sinceEpoch+int64(time.Saturday-weekday(m.sinceEpoch))
	switch p.letter {
	case 'y':
		return shortened(max(m.year, 1-m.year), p.count)
	case 'Y':
		return shortened(dateOf(saturday).year, p.count)
	case 'w':
		return (dayOfYear(saturday) + 6) / 7
	case 'M', 'L':
		return m.month
	case 'D':
		return dayOfYear(m.sinceEpoch)
	case 'd':
		return m.day
	case 'u':
		return int64(weekday(m.sinceEpoch)+6)%7 + 1
	case 'H':
		return hour
	case 'k':
		return (hour+23)%24 + 1
	case 'K':
		return hour % 12
	case 'h':
		return (hour+11)%12 + 1
	case 'm':
		return m.millis / 60_000 % 60
	case 's':
		return m.millis / 1000 % 60
	default:
		return m.millis % 1000
	}
}

func shortened(year int64, digits int) int64 {
	if digits == 2 {
		return year % 100
	}
	return year
}

func (m moment) text(p datePart) string {
	either := func(condition bool, yes, no string) string {
		if condition {
			return yes
		}
		return no
	}
	named := func(name string) string { return either(p.count > 3, name, name[:3]) }
	switch p.letter {
	case 'G':
		return either(m.year > 0, "AD", "BC")
	case 'M', 'L':
		return named(time.Month(m.month).String())
	case 'E':
		return named(weekday(m.sinceEpoch).String())
	case 'a':
		return either(m.millis < Day/2, "AM", "PM")
	case 'z':
		return either(p.count > 3, "Coordinated Universal Time", "UTC")
	case 'Z':
		return "+0000"
	case 'X':
		return "Z"
	default:
		return p.literal
	}
}

func appendPadded(dst []byte, n int64, width int) []byte {
	if n < 0 {
		return appendPadded(append(dst, '-'), -n, width)
	}
	for rest := n; rest >= 10; rest /= 10 {
		width--
	}
	for ; width > 1; width-- {
		dst = append(dst, '0')
	}
	return strconv.AppendInt(dst, n, 10)
}
