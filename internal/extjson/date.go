package extjson

import "time"

// calendar says which dates a dialect writes as ISO 8601 and not as milliseconds.
type calendar uint8

const (
	modernISO calendar = iota // the years 1970 to 9999
	neverISO
	alwaysISO
	fixedISO // always, and with three decimals, so that the text sorts
)

const year10000 = 253402300800000 // in milliseconds

func (w *walker) date(dst []byte, millis int64) []byte {
	if w.dates == neverISO || w.dates == modernISO && (millis < 0 || millis >= year10000) {
		return w.forms[millisDate].integer(dst, millis)
	}
	f := &w.forms[isoDate]
	dst = appendISO(append(dst, f.before...), millis)
	if w.dates != fixedISO {
		dst = trimFraction(dst)
	}
	return append(append(dst, 'Z'), f.after...)
}

func appendISO(dst []byte, millis int64) []byte {
	const perDay = 24 * 60 * 60 * 1000
	year, month, day := time.UnixMilli(millis).UTC().Date()
	clock := uint((millis%perDay + perDay) % perDay)
	dst = appendYear(dst, year)
	dst = appendPair(append(dst, '-'), uint(month))
	dst = appendPair(append(dst, '-'), uint(day))
	dst = appendPair(append(dst, 'T'), clock/3600000)
	dst = appendPair(append(dst, ':'), clock/60000%60)
	dst = appendPair(append(dst, ':'), clock/1000%60)
	return appendPair(append(dst, '.', '0'+byte(clock/100%10)), clock%100)
}

// appendYear uses ISO 8601's expanded form, with a sign, outside 0000 to 9999.
func appendYear(dst []byte, year int) []byte {
	if year < 0 {
		dst = append(dst, '-')
		year = -year
	} else if year > 9999 {
		dst = append(dst, '+')
	}
	if year > 9999 {
		return appendInteger(dst, int64(year))
	}
	return appendPair(appendPair(dst, uint(year/100)), uint(year%100))
}

func trimFraction(text []byte) []byte {
	for text[len(text)-1] == '0' {
		text = text[:len(text)-1]
	}
	if text[len(text)-1] == '.' {
		text = text[:len(text)-1]
	}
	return text
}
