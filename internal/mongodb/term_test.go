package mongodb

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/address"
)

func TestTermEndsOnlyForAnElectionOrAMemberInUse(t *testing.T) {
	for _, c := range []struct {
		member, was, is        string
		readsSecondaries, ends bool
	}{
		{member: "a:1", was: "RSPrimary", is: "RSPrimary"},
		{member: "a:1", was: "RSPrimary", is: "Unknown", ends: true},
		{member: "b:1", was: "RSSecondary", is: "RSPrimary", ends: true},
		{member: "b:1", was: "RSSecondary", is: "Unknown"},
		{member: "b:1", was: "RSSecondary", is: "Unknown", readsSecondaries: true, ends: true},
		{member: "b:1", was: "Unknown", is: "Unknown", readsSecondaries: true},
		{member: "b:1", was: "Mongos", is: "Unknown", ends: true},
	} {
		terms := newTerms(c.readsSecondaries)
		terms.swapPrimary("a:1")
		term := terms.current()
		terms.memberChanged(&event.ServerDescriptionChangedEvent{Address: address.Address(c.member),
			PreviousDescription: event.ServerDescription{Kind: c.was}, NewDescription: event.ServerDescription{Kind: c.is}})
		if (term.Err() != nil) != c.ends || terms.current().Err() != nil {
			t.Errorf("%+v: the term has %v, and the next %v", c, term.Err(), terms.current().Err())
		}
	}
}
