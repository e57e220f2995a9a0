package change

import (
	"fmt"
	"strings"
)

// A token is, after its cluster time: three integers (version, kind, index in a
// transaction), a flag, a collection's UUID if there is one, what names the
// event, and the byte 04. MongoDB 7.0 writes version 2. So does 6.0 under the
// stage that splits events, and otherwise version 1. Within one cluster time,
// the two do not sort together.
const (
	version1, version2 = "2B02", "2B04"
	binaryOf16         = "5A1004"
	uuidLength         = 32
)

// head returns the length of a token up to its UUID, or 0 if it is none.
func head[Text Position | []byte](token Text) int {
	at := timeLength
	for range 3 { // an integer is the byte 29 for zero, or 2A+n and then n bytes
		if at+2 > len(token) || token[at] != '2' {
			return 0
		}
		at += 2 + 2*max(0, int(token[at+1])-'A')
	}
	at += 2
	if at > len(token) {
		return 0
	}
	return at
}

// UUID returns the hex UUID of the collection that an event's token names, or
// nil. It reads the token because MongoDB 5.0 puts the UUID nowhere else.
func UUID(token []byte) []byte {
	at := head(token) + len(binaryOf16)
	if at == len(binaryOf16) || at+uuidLength > len(token) || string(token[at-len(binaryOf16):at]) != binaryOf16 {
		return nil
	}
	return token[at : at+uuidLength]
}

// split parts a token of some version into its time, what follows the version up to the end of the UUID, and the rest.
func (p Position) split(version string) (time, middle, rest string, ok bool) {
	end := head(p)
	if end == 0 || !strings.HasPrefix(string(p[timeLength:]), version) {
		return "", "", "", false
	}
	if strings.HasPrefix(string(p[end:]), binaryOf16) {
		end = min(end+len(binaryOf16)+uuidLength, len(p))
	}
	return string(p[:timeLength]), string(p[timeLength+len(version) : end]), string(p[end:]), true
}

// IsVersion1 reports whether the position is a token as MongoDB 5.0 and 6.0 write it.
func (p Position) IsVersion1() bool { return IsVersion1(p) }

// IsVersion1 is Position.IsVersion1 for an event's position too, and allocates nothing.
func IsVersion1[Text Position | []byte](token Text) bool {
	return head(token) != 0 && string(token[timeLength:timeLength+len(version1)]) == version1
}

// Version1 returns the token that MongoDB 6.0 gives the event of a token of
// version 2. It returns any other position as it is.
func (p Position) Version1() Position {
	const noUUID = "14"
	time, middle, rest, ok := p.split(version2)
	if !ok {
		return p
	}
	rest = strings.TrimPrefix(rest, noUUID)
	// Version 2 has {operationType, documentKey} where version 1 has the bare key, or nothing.
	for _, op := range []Op{Insert, Update, Replace, Delete, Drop, Rename, DropDatabase} {
		if details, found := strings.CutPrefix(rest, fmt.Sprintf("463C%X003C%X00", "operationType", string(op))); found {
			key, hasKey := strings.CutPrefix(details, fmt.Sprintf("46%X00", "documentKey"))
			rest = "04"
			if hasKey {
				rest = strings.TrimSuffix(key, "0004") + "04"
			}
			break
		}
	}
	return Position(time + version1 + middle + rest)
}

// Version2Prefix returns how version 2 begins the token of the same event. On a
// replica set no other event's begins so. It is "" unless p is of version 1.
func (p Position) Version2Prefix() Position {
	time, middle, _, ok := p.split(version1)
	if !ok {
		return ""
	}
	return Position(time + version2 + middle)
}
