package change

import (
	"strconv"
	"uuid"
)

// Count is how many of a transaction's events a collection has.
type Count struct {
	Namespace   Namespace `json:"ns"`
	Events      int64     `json:"events"`
	DeadLetters int64     `json:"deadLetters,omitempty"` // which Events leaves out
}

// AppendTransactionID appends the UUID of the event's session, a colon and the
// number of its transaction. It appends nothing for an event outside a transaction.
func (e *Event) AppendTransactionID(dst []byte) []byte {
	session, inSession := e.Raw.Lookup("lsid").DocumentOK()
	if !inSession {
		return dst
	}
	// A transaction that the server starts by itself has a session within the client's, and numbers of its own.
	_, id, found := session.Lookup("txnUUID").BinaryOK()
	if !found {
		_, id, _ = session.Lookup("id").BinaryOK()
	}
	number, numbered := e.Raw.Lookup("txnNumber").AsInt64OK()
	if !numbered || len(id) != len(uuid.UUID{}) {
		return dst
	}
	dst, _ = uuid.UUID(id).AppendText(dst)
	return strconv.AppendInt(append(dst, ':'), number, 10)
}

// Total returns the sum of some counts.
func Total(counts []Count) (total int64) {
	for _, count := range counts {
		total += count.Events
	}
	return total
}
