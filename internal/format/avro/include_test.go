package avro

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/format/fields"
)

func TestSchemaFromAValidatorHasOnlyIncludedFields(t *testing.T) {
	subject := Subject{Fields: fields.Settings{Include: []string{"address.city"}}}
	err := bson.UnmarshalExtJSON([]byte(`{"validator":{"$jsonSchema":{"required":["ssn"],"properties":{"ssn":{"bsonType":"string"},
		"address":{"bsonType":"object","required":["street"],"properties":{"city":{"bsonType":"string"},"street":{"bsonType":"string"}}}}}}}`), false, &subject.Options)
	if err != nil {
		t.Fatal(err)
	}
	schema, err := fromValidator(subject)
	if err != nil || !strings.Contains(schema, "city") || strings.Contains(schema, "ssn") || strings.Contains(schema, "street") {
		t.Errorf("%s, %v", schema, err)
	}
}
