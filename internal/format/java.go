package format

import (
	"tailrace/internal/extjson"
	"tailrace/internal/setting"
)

// Java is the release of Java that a connector ran on. It decides which of
// Unicode's newer characters are escaped in keys and values.
type Java string

// The releases with long-term support.
const (
	Java17 Java = "17"
	Java21 Java = "21"
	Java25 Java = "25"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (j *Java) UnmarshalText(text []byte) error {
	return setting.Choose(j, text, Java17, Java21, Java25)
}

func (j Java) dialects() *extjson.Java {
	switch j {
	case Java21:
		return extjson.Java21
	case Java25:
		return extjson.Java25
	default:
		return extjson.Java17
	}
}
