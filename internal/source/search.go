package source

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/mongodb"
)

// The stream waits for a page, and a query that few documents match could search
// a whole collection for one. So the server first gets a short time to fill the
// page with any index that it likes, and failing that searches the next stretch of ids.
const (
	searchMilliseconds = 50
	stretchIDs         = 10_000
)

// searchPage is readPage for the documents that match a query. It can return none before the range is at its end.
func (r Reader) searchPage(ctx context.Context, view View, span Range, only []bsoncore.Value, query Query) (page Rows, err error) {
	matching := view
	matching.query = query
	page.Documents, page.Last, err = r.readPage(ctx, matching, span, only, bson.E{Key: "maxTimeMS", Value: searchMilliseconds})
	if mongodb.Code(err) != mongodb.CodeTimeExpired {
		return page, queryError(err)
	}
	span.inOrder = true
	end, _, err := r.readView(ctx, view, r.selectRange(view, span, only,
		bson.E{Key: "projection", Value: byID}, bson.E{Key: "skip", Value: stretchIDs}, bson.E{Key: "limit", Value: 1}), allReplies)
	if err != nil {
		return page, err
	}
	if len(end) > 0 {
		span.Through = IDDocument(ID(end[0]))
	}
	page.Documents, page.Last, err = r.readPage(ctx, matching, span, only)
	if page.Last && len(end) > 0 {
		page.Last = false
		page.Through = span.Through
	}
	return page, queryError(err)
}
