package harness

import (
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// CheckFolded waits until a topic in the document format, folded by key, equals
// a collection that nobody writes to. That must hold with and without dropping
// replays. It returns the topic's records.
func (s *Scenario) CheckFolded(topic string, collection *mongo.Collection, rules Rules) []Record {
	s.T.Helper()
	cursor, err := collection.Find(s.T.Context(), bson.D{})
	Must(s.T, err)
	var documents []bson.Raw
	Must(s.T, cursor.All(s.T.Context(), &documents))
	return s.await(topic, rules, func(records []Record, rules Rules) error {
		fresh, err := Deduplicate(records, rules)
		if err != nil {
			return err
		}
		if err := CompareFolded(records, documents); err != nil || len(fresh) == len(records) {
			return err
		}
		if err := CompareFolded(fresh, documents); err != nil {
			return fmt.Errorf("without replays: %w", err)
		}
		return nil
	})
}

// CompareFolded compares the last value of each key with documents. It goes by
// their relaxed Extended JSON, so it ignores the width of integers.
func CompareFolded(records []Record, documents []bson.Raw) error {
	surplus := map[string]int{} // copies in the topic less copies in the collection
	tally := func(document bson.Raw, by int) error {
		text, err := bson.MarshalExtJSON(document, false, false)
		surplus[string(text)] += by
		return err
	}
	for _, record := range Latest(records) {
		if record.Value == nil {
			continue
		}
		document, err := record.Document()
		if err := errors.Join(err, tally(document, 1)); err != nil {
			return fmt.Errorf("%v: %w", record, err)
		}
	}
	for _, document := range documents {
		if err := tally(document, -1); err != nil {
			return err
		}
	}
	var extra, missing []string
	for text, count := range surplus {
		if count > 0 {
			extra = append(extra, text)
		} else if count < 0 {
			missing = append(missing, text)
		}
	}
	if len(extra)+len(missing) > 0 {
		return fmt.Errorf("%w: the topic lacks %d documents %.200s and has %d others %.200s", ErrIncomplete,
			len(missing), missing[:min(3, len(missing))], len(extra), extra[:min(3, len(extra))])
	}
	return nil
}
