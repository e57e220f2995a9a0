package change

import (
	"iter"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// ChangedPaths yields the paths that an updateDescription sets, removes or truncates.
func ChangedPaths(delta bsoncore.Document) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, list := range [...]string{"updatedFields", "removedFields", "truncatedArrays"} {
			items := delta.Lookup(list).Data
			for rest := items[min(4, len(items)):]; len(rest) > 1; {
				path, item, next, _ := NextField(rest)
				rest = next
				switch {
				case list == "updatedFields":
				case item.Type == bsoncore.TypeString:
					path = text(item)
				default:
					path = textField(item.Data, "field")
				}
				if !yield(path) {
					return
				}
			}
		}
	}
}
