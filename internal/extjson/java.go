package extjson

// The dialects of MongoDB's Java driver, as the two Kafka Connect connectors
// set it up, and of Connect's own JSON. They are not always valid JSON: the
// strict ones write a bare NaN.
var (
	// MongoKafkaDefault is MongoDB's connector with its DefaultJson formatter.
	MongoKafkaDefault = newDialect(javaDriver(", ", javaSigned, neverISO), legacyPointer, strict)
	// MongoKafkaExtended is its ExtendedJson formatter.
	MongoKafkaExtended = newDialect(javaDriver(", ", javaSigned, neverISO), canonical)
	// MongoKafkaSimplified is its SimplifiedJson formatter.
	MongoKafkaSimplified = newDialect(javaDriver(", ", javaSigned, alwaysISO), legacyPointer, simplified)

	// DebeziumDocument is Debezium's before and after.
	DebeziumDocument = newDialect(javaDriver(",", java, neverISO), legacyPointer, strict)
	// DebeziumID is the id in Debezium's key.
	DebeziumID = newDialect(javaDriver(",", java, modernISO), legacyPointer)
	// DebeziumDelta is Debezium's updatedFields.
	DebeziumDelta = newDialect(javaDriver(", ", java, modernISO), legacyPointer)
	// DebeziumPayload is the payload of Debezium's outbox router, before it is indented.
	DebeziumPayload = newDialect(javaDriver(",", java, neverISO), canonical)

	// Connect is a value that a Debezium transform has typed, as JsonConverter writes it.
	Connect = newDialect(style{colon: ":", comma: ",", escaping: Jackson, doubles: java, dates: neverISO}, simplified, connect)
)

var (
	legacyPointer = table{pointer: `{"$ref":"%","$id":{"$oid":"%"}}`}
	strict        = table{
		int64s:     `{"$numberLong":"%"}`,
		nonFinite:  `%`,
		millisDate: `{"$date":%}`,
		binaryData: `{"$binary":"%","$type":"%"}`,
		regex:      `{"$regex":"%","$options":"%"}`,
	}
	connect = table{
		nonFinite:     `"%"`,
		millisDate:    `%`,
		timestamp:     `%`,
		regex:         `{"regex":"%","options":"%"}`,
		code:          `"%"`,
		codeWithScope: `{"code":"%","scope":%}`,
		undefined:     `null`,
	}
)

func javaDriver(comma string, doubles notation, dates calendar) style {
	return style{colon: ": ", comma: comma, escaping: JavaDriver, doubles: doubles, dates: dates, upperHex: true}
}
