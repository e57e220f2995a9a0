package extjson

// Java has the dialects of MongoDB's Java driver on one release of Java, as the
// two Kafka Connect connectors set it up. They are not always valid JSON: the
// strict ones write a bare NaN.
type Java struct {
	// MongoDB's connector, with each of its three formatters.
	MongoKafkaDefault, MongoKafkaExtended, MongoKafkaSimplified *Dialect

	DebeziumDocument *Dialect // before and after
	DebeziumID       *Dialect // the id in the key
	DebeziumDelta    *Dialect // updatedFields
	DebeziumPayload  *Dialect // the outbox router's payload, before it is indented
}

// The releases of Java with long-term support.
var (
	Java17 = newJava(driverOnJava17)
	Java21 = newJava(driverOnJava21)
	Java25 = newJava(driverOnJava25)
)

// Connect is a value that a Debezium transform has typed, as JsonConverter writes it.
var Connect = newDialect(style{colon: ":", comma: ",", escaping: Jackson, doubles: java, dates: neverISO}, simplified, connect)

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

func newJava(escaping Escaping) *Java {
	driver := func(comma string, doubles notation, dates calendar) style {
		return style{colon: ": ", comma: comma, escaping: escaping, doubles: doubles, dates: dates, upperHex: true}
	}
	return &Java{
		MongoKafkaDefault:    newDialect(driver(", ", javaSigned, neverISO), legacyPointer, strict),
		MongoKafkaExtended:   newDialect(driver(", ", javaSigned, neverISO), canonical),
		MongoKafkaSimplified: newDialect(driver(", ", javaSigned, alwaysISO), legacyPointer, simplified),
		DebeziumDocument:     newDialect(driver(",", java, neverISO), legacyPointer, strict),
		DebeziumID:           newDialect(driver(",", java, modernISO), legacyPointer),
		DebeziumDelta:        newDialect(driver(", ", java, modernISO), legacyPointer),
		DebeziumPayload:      newDialect(driver(",", java, neverISO), canonical),
	}
}
