// Package extjson turns BSON bytes into JSON bytes. One walker serves every
// dialect. It appends to the caller's buffer, allocates nothing else, takes
// time linear in its input, and answers malformed BSON with an error.
package extjson

import (
	"maps"
	"strings"
)

// Dialect is one way to spell BSON as JSON.
type Dialect struct {
	forms [kinds]form
	style
}

// style is what a dialect decides beyond the text around each kind of value.
type style struct {
	colon, comma string
	escaping     Escaping
	doubles      notation
	dates        calendar
	upperHex     bool // of a binary's subtype
	extended     bool // a reader takes a field named like a wrapper for that wrapper
	identity     bool // values that MongoDB holds equal get one spelling
}

// kind is a BSON type, or the part of one that has a spelling of its own.
type kind uint8

const (
	objectID kind = iota
	int32s
	int64s
	double
	nonFinite
	decimal
	isoDate
	millisDate
	binaryData
	uuid // a dialect without this form writes a UUID as any other binary
	regex
	timestamp
	symbol
	code
	codeWithScope
	pointer
	undefined
	minKey
	maxKey
	kinds
)

// form is the text around the one or two parts of a value.
type form struct{ before, between, after string }

// table spells kinds compactly, with % for each part of the value.
type table map[kind]string

var (
	relaxed = table{
		objectID:      `{"$oid":"%"}`,
		int32s:        `%`,
		int64s:        `%`,
		double:        `%`,
		nonFinite:     `{"$numberDouble":"%"}`,
		decimal:       `{"$numberDecimal":"%"}`,
		isoDate:       `{"$date":"%"}`,
		millisDate:    `{"$date":{"$numberLong":"%"}}`,
		binaryData:    `{"$binary":{"base64":"%","subType":"%"}}`,
		regex:         `{"$regularExpression":{"pattern":"%","options":"%"}}`,
		timestamp:     `{"$timestamp":{"t":%,"i":%}}`,
		symbol:        `{"$symbol":"%"}`,
		code:          `{"$code":"%"}`,
		codeWithScope: `{"$code":"%","$scope":%}`,
		pointer:       `{"$dbPointer":{"$ref":"%","$id":{"$oid":"%"}}}`,
		undefined:     `{"$undefined":true}`,
		minKey:        `{"$minKey":1}`,
		maxKey:        `{"$maxKey":1}`,
	}
	canonical = table{
		int32s: `{"$numberInt":"%"}`,
		int64s: `{"$numberLong":"%"}`,
		double: `{"$numberDouble":"%"}`,
	}
	simplified = table{objectID: `"%"`, decimal: `"%"`, isoDate: `"%"`, binaryData: `"%"`, symbol: `"%"`}
	plain      = table{
		nonFinite:     `"%"`,
		uuid:          `"%"`,
		regex:         `"/%/%"`,
		timestamp:     `{"t":%,"i":%}`,
		code:          `"%"`,
		codeWithScope: `{"code":"%","scope":%}`,
		pointer:       `{"ref":"%","id":"%"}`,
		undefined:     `null`,
		minKey:        `"MinKey"`,
		maxKey:        `"MaxKey"`,
	}
)

var (
	// Relaxed is compact relaxed Extended JSON v2.
	Relaxed = newDialect(style{colon: ":", comma: ",", extended: true})
	// Canonical is compact canonical Extended JSON v2, which keeps every type.
	Canonical = newDialect(style{colon: ":", comma: ",", extended: true, dates: neverISO}, canonical)
	// Plain is JSON without wrappers: ids, dates and decimals are strings.
	Plain = newDialect(style{colon: ":", comma: ",", dates: fixedISO}, simplified, plain)
	// Identity is relaxed Extended JSON in which two values have the same bytes
	// exactly when MongoDB holds them equal under the simple collation.
	Identity = newDialect(style{colon: ":", comma: ",", extended: true, escaping: Lossless, identity: true}, table{symbol: `"%"`})
)

// newDialect spells each kind as the last of the tables that has it, or else
// as relaxed Extended JSON does.
func newDialect(s style, tables ...table) *Dialect {
	spellings := maps.Clone(relaxed)
	for _, t := range tables {
		maps.Copy(spellings, t)
	}
	d := &Dialect{style: s}
	space := strings.NewReplacer(":", s.colon, ",", s.comma)
	for kind, spelling := range spellings {
		switch parts := strings.Split(space.Replace(spelling), "%"); len(parts) {
		case 1:
			d.forms[kind] = form{before: parts[0]}
		case 2:
			d.forms[kind] = form{before: parts[0], after: parts[1]}
		default:
			d.forms[kind] = form{parts[0], parts[1], parts[2]}
		}
	}
	return d
}
