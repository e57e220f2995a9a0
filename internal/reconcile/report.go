package reconcile

import (
	"tailrace/checkpoint"
	"tailrace/internal/change"
)

const (
	firstKeys = 10
	// repairBytes keeps a request, and the collection's record that takes it
	// on, well within a checkpoint record after base64.
	repairBytes = 256 << 10
)

// Report is the outcome of a verification.
type Report struct {
	Namespace change.Namespace `json:"ns"`
	Topic     string           `json:"topic"`
	Equal     bool             `json:"equal"`
	Documents int64            `json:"documents"` // that the pipeline lets through
	Missing   Keys             `json:"missing"`   // a document has no record
	Stale     Keys             `json:"stale"`     // a document's record has another value
	Extra     Keys             `json:"extra"`     // a record has no document
	// Unencodable has the _id of each document that can only be a dead letter. No repair helps those.
	Unencodable Keys `json:"unencodable,omitzero"`
	// Unsettled says why the differences may be changes that are yet to be published.
	Unsettled string `json:"unsettled,omitempty"`

	ids, deadKeys [][]byte
	namedBytes    int
	strayed       bool    // an extra key is in a partition that is not its own
	marks         []int64 // each partition's end before the topic was read
}

// Keys are the differences of one kind.
type Keys struct {
	Count int64    `json:"count"`
	First []string `json:"first"`
}

func newReport(namespace change.Namespace, topic string) *Report {
	none := Keys{First: []string{}}
	return &Report{Namespace: namespace, Topic: topic, Missing: none, Stale: none, Extra: none}
}

// Differences returns their number.
func (r *Report) Differences() int64 { return r.Missing.Count + r.Stale.Count + r.Extra.Count }

func (r *Report) noteUnencodable(id []byte) {
	r.Documents++
	r.Unencodable.Count++
	if len(r.Unencodable.First) < firstKeys {
		r.Unencodable.First = append(r.Unencodable.First, string(id))
	}
}

func (r *Report) kind(held int64) *Keys {
	switch held {
	case missing:
		return &r.Missing
	case stale:
		return &r.Stale
	}
	return &r.Extra
}

func (r *Report) name(kind *Keys, named suspect) {
	if len(kind.First) < firstKeys {
		kind.First = append(kind.First, string(named.key))
	}
	list, name := &r.ids, named.id
	if name == nil {
		list, name = &r.deadKeys, named.key
	}
	r.namedBytes += len(name) + 4
	if r.namedBytes <= repairBytes {
		*list = append(*list, name)
	}
}

// wantsExtra reports whether naming another extra key would be of use.
func (r *Report) wantsExtra() bool {
	return len(r.Extra.First) < firstKeys || r.namedBytes <= repairBytes
}

// Repair returns the request that fixes the differences: one that names them
// all where that is possible, and otherwise one for a whole snapshot.
func (r *Report) Repair() checkpoint.Request {
	if r.strayed || int64(len(r.ids)+len(r.deadKeys)) != r.Differences() {
		return checkpoint.Request{Kind: checkpoint.Snapshot, Namespace: r.Namespace}
	}
	request := checkpoint.Request{Kind: checkpoint.Repair, Namespace: r.Namespace}
	// A task with an empty list would apply to every key.
	if len(r.ids) > 0 {
		request.Copy = &checkpoint.Copy{Only: r.ids}
	}
	if len(r.deadKeys) > 0 {
		request.Purge = &checkpoint.Purge{Only: r.deadKeys, Marks: r.marks}
	}
	return request
}
