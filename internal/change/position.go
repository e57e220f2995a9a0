package change

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Position is a place in the oplog: the hex text of a resume token, or a
// made-up text that sorts between tokens. Tokens start with "82" and their
// cluster time, and sort in event order in every scope, so comparing positions
// as strings tells whether an event has been published.
type Position string

const timeLength = len("82") + 16

// At returns the position just before every event of a cluster time.
func At(t bson.Timestamp) Position {
	return Position(fmt.Sprintf("82%08X%08X", t.T, t.I))
}

// After returns the position just after every event of a cluster time.
func After(t bson.Timestamp) Position { return At(t) + "F" }

// Previous returns the greatest cluster time below t.
func Previous(t bson.Timestamp) bson.Timestamp {
	if t.I == 0 {
		return bson.Timestamp{T: t.T - 1, I: math.MaxUint32}
	}
	return bson.Timestamp{T: t.T, I: t.I - 1}
}

// ParsePosition checks text from outside.
func ParsePosition(text string) (Position, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if len(text) < timeLength || !strings.HasPrefix(text, "82") || strings.Trim(text, "0123456789ABCDEF") != "" {
		return "", fmt.Errorf("%.40q is not a resume token", text)
	}
	return Position(text), nil
}

// Storable shortens a token that embeds an enormous _id, which no checkpoint
// could hold, to a position just after it.
func (p Position) Storable() Position {
	const longest = 128 << 10
	if len(p) > longest {
		return p[:longest-2] + "FF"
	}
	return p
}

// MarshalText implements encoding.TextMarshaler.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.Storable()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Position) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePosition(string(text))
	return err
}

// Time returns the position's cluster time, or zero for the empty position.
func (p Position) Time() bson.Timestamp { return timeOf(p) }

func timeOf[Text Position | []byte](position Text) bson.Timestamp {
	if len(position) < timeLength {
		return bson.Timestamp{}
	}
	both, _ := strconv.ParseUint(string(position[2:timeLength]), 16, 64)
	return bson.Timestamp{T: uint32(both >> 32), I: uint32(both)}
}

// Settled returns the greatest cluster time that is certain to have no event
// after the position.
func (p Position) Settled() bson.Timestamp {
	if len(p) > timeLength && !p.IsToken() {
		return p.Time()
	}
	return Previous(p.Time())
}

// Clock returns the position's cluster time to the second.
func (p Position) Clock() time.Time { return time.Unix(int64(p.Time().T), 0).UTC() }

// IsToken reports whether the server made the position, and would accept it.
func (p Position) IsToken() bool { return len(p) > timeLength && p[timeLength] != 'F' }
