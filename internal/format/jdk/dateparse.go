package jdk

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// CanParse refuses a pattern that Parse does not read.
func (f DateFormat) CanParse() error {
	seen := map[byte]bool{}
	for _, part := range f {
		seen[part.letter] = true
		if part.letter != 0 && !strings.ContainsRune("yMLdEaHhmsSzZX", rune(part.letter)) {
			return fmt.Errorf("the letter %c is written, but not read", part.letter)
		}
	}
	if seen['E'] && !seen['d'] || seen['H'] && (seen['h'] || seen['a']) {
		return errors.New("a pattern with E but no d, or with H beside h or a, is written, but not read")
	}
	return nil
}

// Parse returns the milliseconds since 1970 that the start of text gives. As in
// Java, the rest is ignored, and a number that is out of range carries over.
func (f DateFormat) Parse(text string, now time.Time) (millis int64, ok bool) {
	read := reading{date: date{1970, 1, 1}}
	for i, part := range f {
		if part.letter == 0 {
			text, ok = strings.CutPrefix(text, part.literal)
		} else {
			// A number that another follows at once has only as many digits as the pattern.
			text, ok = read.part(text, part, i+1 < len(f) && f[i+1].isNumber())
		}
		if !ok {
			return 0, false
		}
	}
	if earliest := now.UTC().AddDate(-80, 0, 0); read.shortYear {
		read.year += int64(earliest.Year()) / 100 * 100
		if read.total() < earliest.UnixMilli() {
			read.year += 100
		}
	}
	return read.total(), true
}

// reading is what Parse has found so far.
type reading struct {
	date
	millis    int64
	shortYear bool
}

func (r *reading) total() int64 { return r.days()*Day + r.millis }

func (r *reading) part(whole string, p datePart, abuts bool) (rest string, ok bool) {
	text := strings.TrimLeft(whole, " \t")
	if !p.isNumber() {
		return r.name(text, p)
	}
	limit := len(text)
	if abuts {
		limit = p.count - (len(whole) - len(text))
	}
	if limit <= 0 || limit > len(text) {
		return "", false
	}
	unsigned := strings.TrimPrefix(text[:limit], "-")
	length := limit - len(strings.TrimLeft(unsigned, "0123456789"))
	n, err := strconv.ParseInt(text[:length], 10, 64)
	r.set(p, Narrow(n, 32), length == 2 && text[0] != '-')
	return text[length:], err == nil
}

func (r *reading) set(p datePart, n int64, twoDigits bool) {
	switch p.letter {
	case 'y':
		r.year = n
		r.shortYear = p.count <= 2 && twoDigits
	case 'M', 'L':
		r.month = n
	case 'd':
		r.day = n
	case 'H', 'h':
		if p.letter == 'H' || n != 12 {
			r.millis += n * 3_600_000
		}
	case 'm':
		r.millis += n * 60_000
	case 's':
		r.millis += n * 1000
	default:
		r.millis += n
	}
}

// The zones that X, XX and XXX read, and that z and Z read. The groups are the sign, the hours and the minutes.
var (
	isoZones = [...]*regexp.Regexp{
		regexp.MustCompile(`^(?:Z|([+-])([01]\d|2[0-3])())`),
		regexp.MustCompile(`^(?:Z|([+-])([01]\d|2[0-3])([0-5]\d))`),
		regexp.MustCompile(`^(?:Z|([+-])([01]\d|2[0-3]):([0-5]\d))`),
	}
	numberedZone = regexp.MustCompile(`^([+-])([01]\d|2[0-3])([0-5]\d)`)
	namedZone    = regexp.MustCompile(`^(?i:GMT([+-])([01]?\d|2[0-3]):([0-5]\d)|GMT(?:$|\b)|UTC)`)
)

func (r *reading) name(text string, p datePart) (rest string, ok bool) {
	switch p.letter {
	case 'M', 'L':
		for month := time.January; month <= time.December; month++ {
			if rest, ok := cutName(text, month.String()); ok {
				r.month = int64(month)
				return rest, true
			}
		}
	case 'E':
		for day := range time.Weekday(7) {
			if rest, ok := cutName(text, day.String()); ok {
				return rest, true
			}
		}
	case 'a':
		if rest, ok := cutName(text, "PM"); ok {
			r.millis += Day / 2
			return rest, true
		}
		return cutName(text, "AM")
	case 'X':
		return r.zone(text, isoZones[p.count-1])
	case 'z', 'Z':
		if rest, ok := r.zone(text, numberedZone); ok {
			return rest, true
		}
		return r.zone(text, namedZone)
	}
	return "", false
}

// cutName cuts a name, or its first three letters, in any case.
func cutName(text, name string) (rest string, ok bool) {
	for _, length := range []int{len(name), min(3, len(name))} {
		if len(text) >= length && strings.EqualFold(text[:length], name[:length]) {
			return text[length:], true
		}
	}
	return "", false
}

func (r *reading) zone(text string, form *regexp.Regexp) (rest string, ok bool) {
	match := form.FindStringSubmatch(text)
	if match == nil {
		return "", false
	}
	hours, _ := strconv.ParseInt(match[1]+match[2], 10, 64) // a part that is missing is 0
	minutes, _ := strconv.ParseInt(match[1]+match[3], 10, 64)
	r.millis -= (hours*60 + minutes) * 60_000
	rest = text[len(match[0]):]
	return rest, match[1] != "" || strings.IndexAny(rest, "+-") != 0 || form != namedZone
}
