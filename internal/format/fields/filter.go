package fields

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/setting"
)

// Filter applies Settings to events. One goroutine uses it at a time.
type Filter struct {
	rules []rule
	top   Scope
	fixed bsoncore.Value // MASK_VALUE
	keyed hash.Hash      // nil without MASK_KEY

	sparesKey      bool     // its rules may touch the shard key
	sparesDocument bool     // it leaves fullDocument alone
	keepsOnlyRules bool     // its rules list what stays
	included       []string // those rules, where they must cover the shard key

	// Scratch space for one event.
	stack    Scope
	names    []byte
	moved    []movedField
	sum      [sha256.Size]byte
	err      error
	matched  *rule // the last whose whole path was found
	unlisted bool  // a value was found that no rule keeps
}

// movedField is a renamed field, which goes last in its document, as it does
// with $rename and in Debezium.
type movedField struct {
	Verdict
	value bsoncore.Value
}

// New returns the Filter for s, or nil when s names no field.
func New(s Settings) (*Filter, error) {
	rules, err := s.rules()
	if err != nil || len(rules) == 0 {
		return nil, err
	}
	key, err := setting.Reveal("MASK_KEY", s.MaskKey, s.MaskKeyFile)
	if err != nil {
		return nil, err
	}
	f := &Filter{rules: rules, fixed: bsoncore.Value{Type: bsoncore.TypeString, Data: bsoncore.AppendString(nil, s.MaskValue)}}
	for i := range rules {
		f.top = append(f.top, progress{rule: i})
	}
	if key != "" {
		f.keyed = hmac.New(sha256.New, []byte(key))
	} else if s.MaskKeyFile != "" {
		return nil, setting.Invalid("MASK_KEY_FILE", errors.New("the file is empty"))
	}
	return f, nil
}

// SampleMask returns what a fixed value is masked as, which tells one MASK_VALUE
// or MASK_KEY from another and shows no more of the key than any record does.
func (s Settings) SampleMask() []byte {
	f, err := New(s)
	if err != nil || len(s.Mask) == 0 {
		return nil
	}
	return f.appendMasked(nil, nil, f.fixed)
}

// CheckKeyField refuses rules that touch a field of the shard key.
func (f *Filter) CheckKeyField(name []byte) error {
	if f.included != nil {
		return f.checkKeyIncluded(name)
	}
	if f.sparesKey {
		return nil
	}
	verdict := f.Judge(f.top, name)
	if verdict.Action == Keep {
		at := slices.IndexFunc(verdict.Inside, func(p progress) bool { return p.parts > 0 })
		if at < 0 {
			return nil
		}
		verdict.rule = verdict.Inside[at].rule
	}
	r := f.rules[verdict.rule]
	return setting.Invalid(variables[r.action], fmt.Errorf("%q touches the shard key field %q, which keys and resume tokens hold: take it off the list", r, name))
}

// Apply appends the BSON of event with the rules applied.
func (f *Filter) Apply(dst []byte, event *change.Event) ([]byte, error) {
	f.stack = f.stack[:0]
	f.names = f.names[:0]
	f.err = nil
	for name := range rawbson.Fields(event.Key) {
		if err := f.CheckKeyField(name); err != nil {
			return dst, err
		}
	}
	start, dst := bsoncore.AppendDocumentStart(dst)
	for name, value := range rawbson.Fields(event.Raw) {
		switch {
		case !rawbson.IsContainer(value):
			dst = rawbson.AppendField(dst, name, value)
		case string(name) == "fullDocument" && !f.sparesDocument || string(name) == "fullDocumentBeforeChange":
			dst = f.appendContainer(rawbson.AppendName(dst, value.Type, name), value, f.top)
		case string(name) == "updateDescription":
			dst = f.appendDelta(rawbson.AppendName(dst, value.Type, name), value.Data)
		default:
			dst = rawbson.AppendField(dst, name, value)
		}
	}
	return rawbson.End(dst, start), f.err
}

func (f *Filter) appendContainer(dst []byte, container bsoncore.Value, scope Scope) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	firstMoved, isArray := len(f.moved), container.Type == bsoncore.TypeArray
	for name, value := range rawbson.Fields(container.Data) {
		depth := len(f.stack)
		verdict := f.judge(scope, name, isArray)
		if isArray { // items keep their places, so that deltas still find them
			verdict.Name = name
			if verdict.Action == Exclude {
				verdict.Action = Keep
				value = null
			}
		} else if verdict.Action == Rename {
			f.moved = append(f.moved, movedField{verdict, value})
			continue
		}
		dst = f.appendField(dst, verdict, value)
		f.stack = f.stack[:depth]
	}
	return rawbson.End(f.appendMoved(dst, firstMoved, container.Data, scope), start)
}

func (f *Filter) appendMoved(dst []byte, first int, original bsoncore.Document, scope Scope) []byte {
	moved := f.moved[first:]
	slices.SortStableFunc(moved, func(a, b movedField) int { return cmp.Compare(a.rule, b.rule) })
	for _, field := range moved {
		if r := f.rules[field.rule]; string(field.Name) == r.newName && original.Lookup(r.newName).Type != 0 && f.keepsName(scope, field.Name) {
			f.err = fmt.Errorf("TAILRACE_FIELDS_RENAME gives %q the name %q, which the document already has: choose another", r, r.newName)
		}
		dst = f.appendField(dst, field.Verdict, field.value)
	}
	clear(moved)
	f.moved = f.moved[:first]
	return dst
}

func (f *Filter) keepsName(scope Scope, name []byte) bool {
	verdict := f.Judge(scope, name)
	return verdict.Action != Exclude && bytes.Equal(verdict.Name, name)
}

func (f *Filter) appendField(dst []byte, verdict Verdict, value bsoncore.Value) []byte {
	switch {
	case verdict.Action == Exclude:
		return dst
	case verdict.Action == Mask && value.Type != bsoncore.TypeNull:
		return f.appendMasked(dst, verdict.Name, value)
	case len(verdict.Inside) > 0 && rawbson.IsContainer(value):
		return f.appendContainer(rawbson.AppendName(dst, value.Type, verdict.Name), value, verdict.Inside)
	case len(verdict.Inside) > 0 && f.keepsOnlyRules: // only a field inside it would have stayed
		f.unlisted = f.unlisted || value.Type != bsoncore.TypeNull
		return rawbson.AppendField(dst, verdict.Name, null)
	default:
		return rawbson.AppendField(dst, verdict.Name, value)
	}
}

// appendMasked hashes a value's identity, so that values that MongoDB would
// join get one hash.
func (f *Filter) appendMasked(dst, name []byte, value bsoncore.Value) []byte {
	if f.keyed == nil {
		return rawbson.AppendField(dst, name, f.fixed)
	}
	end := len(dst)
	dst, _, _ = extjson.Identity.AppendValue(dst, value)
	f.keyed.Reset()
	f.keyed.Write(dst[end:])
	dst = bsoncore.AppendInt32(rawbson.AppendName(dst[:end], bsoncore.TypeString, name), 2*sha256.Size+1)
	return append(hex.AppendEncode(dst, f.keyed.Sum(f.sum[:0])), 0)
}
