package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// order is about 1 KB of BSON: some forty fields of the common types.
func order(r *rand.Rand) bson.D {
	items := make(bson.A, 4)
	for i := range items {
		items[i] = bson.D{
			{Key: "sku", Value: fmt.Sprintf("SKU-%08d", r.IntN(1e8))}, {Key: "name", Value: prose(r, 40)},
			{Key: "quantity", Value: 1 + r.Int32N(9)}, {Key: "price", Value: float64(r.IntN(50_000)) / 100},
		}
	}
	return bson.D{
		{Key: "number", Value: r.Int64N(1e12)}, {Key: "status", Value: "placed"}, {Key: "revision", Value: 1},
		{Key: "placedAt", Value: time.Now()}, {Key: "paid", Value: r.IntN(2) == 0}, {Key: "total", Value: float64(r.IntN(200_000)) / 100},
		{Key: "customer", Value: bson.D{
			{Key: "id", Value: bson.NewObjectID()}, {Key: "name", Value: prose(r, 20)},
			{Key: "email", Value: fmt.Sprintf("c%d@example.com", r.IntN(1e7))},
		}},
		{Key: "address", Value: bson.D{
			{Key: "street", Value: prose(r, 30)}, {Key: "city", Value: prose(r, 12)}, {Key: "zip", Value: fmt.Sprintf("%05d", r.IntN(1e5))},
		}},
		{Key: "items", Value: items}, {Key: "tags", Value: bson.A{prose(r, 8), prose(r, 8), prose(r, 8)}}, {Key: "note", Value: prose(r, 200)},
	}
}

// reading is 70 bytes of BSON with its _id.
func reading(r *rand.Rand) bson.D {
	return bson.D{{Key: "sensor", Value: fmt.Sprintf("s-%06d", r.IntN(1e6))}, {Key: "at", Value: time.Now()}, {Key: "value", Value: r.Float64()}}
}

func article(size int) func(*rand.Rand) bson.D {
	return func(r *rand.Rand) bson.D {
		return bson.D{{Key: "title", Value: prose(r, 40)}, {Key: "body", Value: prose(r, size)}}
	}
}

// The shapes from here to outboxRow are ones that nothing was tuned to.

func nested(r *rand.Rand) bson.D {
	document := bson.D{{Key: "leaf", Value: prose(r, 20)}}
	for range 90 {
		document = bson.D{{Key: "n", Value: r.Int32N(100)}, {Key: "child", Value: document}}
	}
	return document
}

func manyFields(r *rand.Rand) bson.D {
	document := make(bson.D, 0, 1000)
	for i := range 250 {
		name := fmt.Sprint("column", i)
		document = append(document, bson.E{Key: name + "n", Value: r.Int32()}, bson.E{Key: name + "s", Value: prose(r, 8)},
			bson.E{Key: name + "t", Value: bson.DateTime(r.Int64N(2e12))}, bson.E{Key: name + "d", Value: bson.NewDecimal128(0x303c<<48, r.Uint64N(1e7))})
	}
	return document
}

func embedding(r *rand.Rand) bson.D {
	vector := make([]float64, 768)
	for i := range vector {
		vector[i] = r.NormFloat64()
	}
	return bson.D{{Key: "vector", Value: vector}}
}

// foreign is Cyrillic, Chinese and emoji, in lines.
func foreign(r *rand.Rand) bson.D {
	in := func(first rune) string {
		return strings.Map(func(letter rune) rune {
			if letter < 'a' {
				return []rune("     \n")[r.IntN(6)]
			}
			return first + letter - 'a'
		}, prose(r, 300))
	}
	return bson.D{{Key: "текст", Value: in('а')}, {Key: "文字", Value: in('一')}, {Key: "mood", Value: in('😀')}}
}

func attachment(r *rand.Rand) bson.D { return bson.D{{Key: "data", Value: noise(r, 8192)}} }

func orderByUUID(r *rand.Rand) bson.D {
	return append(bson.D{{Key: "_id", Value: bson.Binary{Subtype: bson.TypeBinaryUUID, Data: noise(r, 16)}}}, order(r)...)
}

// orderByRareID gives one order in a thousand an _id that only the change stream can deliver.
func orderByRareID(r *rand.Rand) bson.D {
	if r.IntN(1000) > 0 {
		return order(r)
	}
	return append(bson.D{{Key: "_id", Value: r.Float64()}}, order(r)...)
}

func orderByCompoundID(r *rand.Rand) bson.D {
	id := bson.D{{Key: "tenant", Value: prose(r, 10)}, {Key: "day", Value: bson.DateTime(r.Int64N(2e12))}, {Key: "number", Value: r.Int64()}}
	return append(bson.D{{Key: "_id", Value: id}}, order(r)...)
}

// tenantOrder is an order of one of the tenants.
func tenantOrder(r *rand.Rand) bson.D {
	return append(order(r), bson.E{Key: "tenant", Value: tenantName(r.IntN(tenants))})
}

const tenants = 100

func tenantName(number int) string { return fmt.Sprint("tenant", number) }

func outboxRow(r *rand.Rand) bson.D {
	return bson.D{{Key: "aggregatetype", Value: firstCollection}, {Key: "aggregateid", Value: r.Int64()}, {Key: "type", Value: "OrderPlaced"}, {Key: "payload", Value: order(r)}}
}

func noise(r *rand.Rand, size int) (bytes []byte) {
	for len(bytes) < size {
		bytes = binary.LittleEndian.AppendUint64(bytes, r.Uint64())
	}
	return bytes
}

// vocabulary makes text that compresses about as well as real text.
var vocabulary = func() (words [4096]string) {
	r := rand.New(rand.NewPCG(3, 4))
	for i := range words {
		for range 2 + r.IntN(8) {
			words[i] += string('a' + rune(r.IntN(26)))
		}
	}
	return words
}()

func prose(r *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(vocabulary[r.IntN(1+r.IntN(len(vocabulary)))])
		text.WriteByte(' ')
	}
	return text.String()[:size]
}
