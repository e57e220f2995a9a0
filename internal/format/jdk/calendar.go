package jdk

import "time"

// Day is the milliseconds of a day.
const Day = 86_400_000

// Java's calendar is Julian before 15 October 1582. These count days from 1970.
const (
	firstGregorianDay = -141_427
	julianMarch       = -719_470 // 1 March of the year before 1
	julianCycle       = 4*365 + 1
)

// SplitDay returns a time's day since 1970, and its milliseconds within that day.
func SplitDay(millis int64) (day, within int64) { return floorDivide(millis, Day) }

func floorDivide(n, by int64) (quotient, remainder int64) {
	if n%by < 0 {
		return n/by - 1, n%by + by
	}
	return n / by, n % by
}

// date is a day in Java's calendar. The year before 1 is 0.
type date struct{ year, month, day int64 }

func dateOf(day int64) date {
	if day >= firstGregorianDay {
		year, month, day := time.Unix(day*(Day/1000), 0).UTC().Date()
		return date{int64(year), int64(month), int64(day)}
	}
	// With years that start in March, the leap day is a cycle's last.
	year, quarters := floorDivide(4*(day-julianMarch)+3, julianCycle)
	month := (5*(quarters/4) + 2) / 153
	return date{year + month/10, (month+2)%12 + 1, quarters/4 - (153*month+2)/5 + 1}
}

// days returns the day since 1970. A month or a day that is out of range carries over.
func (d date) days() int64 {
	gregorian := time.Date(int(d.year), time.Month(d.month), int(d.day), 0, 0, 0, 0, time.UTC).Unix() / (Day / 1000)
	if gregorian >= firstGregorianDay {
		return gregorian
	}
	years, month := floorDivide(d.month-3, 12)
	start, _ := floorDivide((d.year+years)*julianCycle, 4)
	return julianMarch + start + (153*month+2)/5 + d.day - 1
}

func weekday(day int64) time.Weekday {
	_, since := floorDivide(day+int64(time.Thursday), 7)
	return time.Weekday(since)
}

func dayOfYear(day int64) int64 { return day - date{dateOf(day).year, 1, 1}.days() + 1 }
