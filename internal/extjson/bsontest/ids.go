package bsontest

import "go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

// IDClasses returns awkward ids. MongoDB holds two equal exactly when they are in one class.
func IDClasses() (classes [][]bsoncore.Value) {
	decimal := func(text string) string { return `{"$numberDecimal":"` + text + `"}` }
	double := func(text string) string { return `{"$numberDouble":"` + text + `"}` }
	for _, spellings := range [][]string{
		{`1`, `{"$numberLong":"1"}`, `1.0`, decimal("1"), decimal("1.00"), decimal("10E-1")},
		{`"1"`, `{"$symbol":"1"}`},
		{`0`, double("-0.0"), decimal("-0.00"), decimal("0E+100")},
		{`0.5`, decimal("0.50")},
		{`0.1`},
		{decimal("0.1"), decimal("0.100")},
		{decimal("0.1000000000000000055511151231257827")},
		{double("NaN"), decimal("NaN")},
		{double("Infinity"), decimal("Infinity")},
		{double("-Infinity"), decimal("-Infinity")},
		{`9007199254740992`, double("9007199254740992")},
		{`9007199254740993`, decimal("9007199254740993.0")},
		{`9223372036854775807`},
		{double("9223372036854775808"), decimal("9223372036854775808")},
		{`-9223372036854775808`, double("-9223372036854775808")},
		{double("1e22"), decimal("1E+22")},
		{double("1e23")},
		{decimal("1E+23"), decimal("100000000000000000000000")},
		{decimal("1E+400"), decimal("10E+399")},
		{`{"$oid":"596e275826f08b2730779e1f"}`},
		{`"596e275826f08b2730779e1f"`},
		{`{"$binary":{"base64":"OyQRAeK7QlWMr0E2xWapYg==","subType":"03"}}`},
		{`{"$binary":{"base64":"OyQRAeK7QlWMr0E2xWapYg==","subType":"04"}}`},
		{`{"x":1,"y":[2]}`, `{"x":1.0,"y":[` + decimal("2.0") + `]}`},
		{`{"y":[2],"x":1}`},
		{`{"$date":{"$numberLong":"1"}}`},
		{`{"$timestamp":{"t":0,"i":1}}`},
		{`{"$code":"1"}`},
		{`true`},
		{`null`},
		{`"\ufffd"`},
		{`"\\udcff"`},
	} {
		var class []bsoncore.Value
		for _, spelling := range spellings {
			class = append(class, Parse(`{"v":`+spelling+`}`).Lookup("v"))
		}
		classes = append(classes, class)
	}
	for _, invalid := range []string{"\xff", "\xfe", "\xed\xb3\xbf"} {
		classes = append(classes, []bsoncore.Value{{Type: bsoncore.TypeString, Data: bsoncore.AppendString(nil, invalid)}})
	}
	return classes
}
