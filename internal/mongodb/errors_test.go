package mongodb

import (
	"context"
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

func TestOnlyLastingErrorsAreRejections(t *testing.T) {
	for _, c := range []struct {
		err                    error
		rejected, unauthorized bool
	}{
		{err: nil},
		{err: context.DeadlineExceeded},
		{err: mongo.CommandError{Code: 202}},
		{err: mongo.CommandError{Code: 407}},
		{err: mongo.CommandError{Code: 473}},
		{err: mongo.CommandError{Code: 10045600}},
		{err: mongo.CommandError{Code: 999, Labels: []string{"SystemOverloadedError"}}},
		{err: mongo.CommandError{Code: 999, Labels: []string{"RetryableError"}}},
		{err: mongo.CommandError{Code: 999}, rejected: true},
		{err: mongo.CommandError{Code: 241}, rejected: true},
		{err: mongo.CommandError{Code: 280, Labels: []string{"NonResumableChangeStreamError"}}, rejected: true},
		{err: mongo.CommandError{Code: 464}, rejected: true},
		{err: mongo.CommandError{Code: 13}, unauthorized: true},
		{err: mongo.CommandError{Code: 8000, Message: "user is not allowed to do action [find] on [shop.orders]"}, unauthorized: true},
		{err: mongo.CommandError{Code: 8000, Message: "bad auth : authentication failed"}},
		{err: mongo.CommandError{Code: 8000, Message: "Error validating $match value"}, rejected: true},
	} {
		wrapped := fmt.Errorf("find: %w", c.err)
		if Rejected(wrapped) != c.rejected || Unauthorized(wrapped) != c.unauthorized {
			t.Errorf("%#v: rejected is %t, unauthorized is %t", c.err, Rejected(wrapped), Unauthorized(wrapped))
		}
	}
}
