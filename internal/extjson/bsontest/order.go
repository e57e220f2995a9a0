package bsontest

import "go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

// OrderEvent returns the change event of an insert of a typical order, about 1 KB in all.
func OrderEvent() bsoncore.Document {
	return Parse(`{
"_id":{"_data":"826B38780A000000012B042C0100296E5A10043B241101E2BB42558CAF4136C566A962463C6F7065726174696F6E54797065003C696E736572740046646F63756D656E744B65790046645F69640064650000000000000000000001000004"},
"operationType":"insert","clusterTime":{"$timestamp":{"t":1798862858,"i":1}},"wallTime":{"$date":"2027-01-02T04:07:38.123Z"},
"fullDocument":{"_id":{"$oid":"650000000000000000000001"},"number":100234,"status":"paid","placed":{"$date":"2027-01-02T04:07:38.120Z"},
 "customer":{"id":{"$oid":"596e275826f08b2730779e1f"},"name":"Ada Lovelace","email":"ada@example.com"},
 "address":{"street":"12 St James's Square","city":"London","zip":"SW1Y 4JH","country":"GB"},
 "lines":[{"sku":"TEA-0042","title":"Darjeeling first flush, 250 g","quantity":2,"price":18.5},
  {"sku":"POT-0007","title":"Cast iron teapot, 1.2 litres","quantity":1,"price":64.99},
  {"sku":"CUP-0113","title":"Porcelain cup with saucer","quantity":4,"price":9.25}],
 "total":{"$numberDecimal":"138.99"},"gift":false,"tags":["web","returning"],"note":"Leave the parcel with the porter if nobody answers."},
"ns":{"db":"shop","coll":"orders"},"documentKey":{"_id":{"$oid":"650000000000000000000001"}}}`)
}
