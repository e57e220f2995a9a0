package format

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"tailrace/internal/change"
)

// routedEncoder takes TOPIC among its variables, and is not asked for the images that it reads.
func routedEncoder(t testing.TB, variables ...string) (*Encoder, error) {
	t.Helper()
	s, _ := parseSettings(variables...)
	for _, variable := range variables {
		if template, found := strings.CutPrefix(variable, "TOPIC="); found {
			s.Route = template
		}
	}
	s.Unasked = s.Reads()
	if err := s.Validate(); err != nil {
		return nil, err
	}
	return New(s, Collection{Connector: "app", Namespace: orders, DryRun: true})
}

func headerText(record Record, name string) string { return string(header(record, name)) }

const (
	wasA = `"fullDocumentBeforeChange":{"_id":1,"tenant":"a","number":"N-1"}`
	isA  = `"fullDocument":{"_id":1,"tenant":"a","number":"N-1"}`
	isB  = `"fullDocument":{"_id":1,"tenant":"b","number":"N-2"}`

	setsTenant = `"updateDescription":{"updatedFields":{"tenant":"b"}}`
	setsOther  = `"updateDescription":{"updatedFields":{"tenants":1}}`
)

func streamed(t testing.TB, op string, fields ...string) *change.Event {
	return write(t, op, `"_id":{"_data":"`+token+`"},`+strings.Join(fields, ","))
}

func TestRecordsGoWhereTheDocumentsFieldsSay(t *testing.T) {
	const byTenant = "TOPIC={db}.{doc.tenant}"
	for _, c := range []struct {
		settings string
		event    *change.Event
		want     string // each record's topic, key and operation, or a part of the error
	}{
		{byTenant, streamed(t, "insert", isA), `shop.a {"_id":1} insert`},
		{"TOPIC={doc.tenant}-{doc._id}", streamed(t, "insert", isA), `a-1 {"_id":1} insert`},
		{byTenant, streamed(t, "update", wasA, isA), `shop.a {"_id":1} update`},
		{byTenant, streamed(t, "update", wasA, isB), `shop.a {"_id":1} delete; shop.b {"_id":1} insert`},
		{byTenant, streamed(t, "replace", wasA, isB), `shop.a {"_id":1} delete; shop.b {"_id":1} insert`},
		{byTenant, streamed(t, "delete", wasA), `shop.a {"_id":1} delete`},
		{byTenant, streamed(t, "update", `"fullDocumentBeforeChange":{"_id":1}`, isB), `shop.b {"_id":1} insert`},
		{byTenant, streamed(t, "delete", `"fullDocumentBeforeChange":{"_id":1}`), ``},
		{byTenant, streamed(t, "update", wasA, setsTenant), `shop.a {"_id":1} delete`},
		{byTenant, streamed(t, "update", wasA, setsOther), `shop.a {"_id":1} update`},
		{byTenant, streamed(t, "update", isA, setsOther), `shop.a {"_id":1} update`},
		{byTenant, streamed(t, "update", isB, setsTenant), `no pre-image`},
		{byTenant, streamed(t, "update", isB, `"updateDescription":{"updatedFields":{},"removedFields":["tenant.x"]}`), `no pre-image`},
		{byTenant, streamed(t, "replace", isB), `no pre-image`},
		{byTenant, streamed(t, "delete", `"x":1`), `no pre-image`},
		{byTenant + " SKIP_OPERATIONS=delete", streamed(t, "update", isB, setsTenant), `shop.b {"_id":1} insert`},
		{byTenant + " SKIP_OPERATIONS=update", streamed(t, "update", wasA, isB), `shop.a {"_id":1} delete; shop.b {"_id":1} insert`},
		{byTenant + " SKIP_OPERATIONS=update", streamed(t, "update", wasA, isA), ``},
		{byTenant, streamed(t, "insert", `"fullDocument":{"_id":1}`), `"tenant" is missing`},
		{byTenant, streamed(t, "insert", `"fullDocument":{"_id":1,"tenant":"a b"}`), `legal topic name`},
		{"TOPIC={doc.tenant}", streamed(t, "insert", `"fullDocument":{"_id":1,"tenant":".."}`), `legal topic name`},

		{"KEY_FIELD=tenant,number", streamed(t, "insert", isA), ` {"tenant":"a","number":"N-1"} insert`},
		{"KEY_FIELD=number KEY=plain FORMAT=key", streamed(t, "update", wasA, isB), ` N-1 delete;  N-2 insert`},
		{"KEY_FIELD=number KEY=namespace-id", streamed(t, "insert", isA), ` {"ns":"shop.orders","number":"N-1"} insert`},
		{"KEY=namespace-id FORMAT=document", streamed(t, "delete", `"x":1`), ` {"ns":"shop.orders","_id":1} delete`},
		{"KEY_FIELD=number", streamed(t, "insert", `"fullDocument":{"_id":1,"number":null}`), `"number" is missing or null`},
		{"KEY_FIELD=u KEY=plain", streamed(t, "insert", `"fullDocument":{"_id":1,"u":{"$uuid":"3b241101-e2bb-4255-8caf-4136c566a962"}}`),
			` 3b241101-e2bb-4255-8caf-4136c566a962 insert`},

		{"KEY_FIELD=number FIELDS_EXCLUDE=number", nil, "is not published under that name"},
		{"KEY_FIELD=a.b FIELDS_MASK=a MASK_KEY=k", nil, "is not published under that name"},
		{byTenant + " FIELDS_MASK=tenant", nil, "TAILRACE_MASK_KEY"},
		{"KEY_FIELD=a,b KEY=plain", nil, "one field"},
		{"KEY_FIELD=a..b", nil, "dotted path"},
		{"HEADERS=a=tailrace.op", nil, "outside tailrace.*"},
		{byTenant + " FORMAT=debezium", nil, "takes no fields"},
	} {
		var records []Record
		e, err := routedEncoder(t, strings.Fields(c.settings)...)
		if err == nil && c.event != nil {
			records, err = e.Encode(&Output{}, c.event)
		}
		var got []string
		for _, record := range records {
			got = append(got, fmt.Sprintf("%s %s %s", record.Topic, record.Key, headerText(record, HeaderOp)))
		}
		if err == nil && strings.Join(got, "; ") != c.want || err != nil && (c.want == "" || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %q and %v, want %s", c.settings, got, err, c.want)
		}
	}
}

func TestMovedDocumentShowsEachTopicOnlyItsOwnImage(t *testing.T) {
	e, err := routedEncoder(t, "TOPIC=t.{doc.tenant}", "HEADERS=number=n,absent")
	if err != nil {
		t.Fatal(err)
	}
	records, err := e.Encode(&Output{}, streamed(t, "update", wasA, isB, setsTenant))
	if err != nil || len(records) != 2 {
		t.Fatal(records, err)
	}
	left, arrived := records[0], records[1]
	if value := string(left.Value); strings.Contains(value, "tenant") || !strings.Contains(value, `"operationType":"delete"`) {
		t.Errorf("the old topic gets %s", value)
	}
	if value := string(arrived.Value); strings.Contains(value, "N-1") || !strings.Contains(value, isB) || !strings.Contains(value, `"operationType":"insert"`) {
		t.Errorf("the new topic gets %s", value)
	}
	if headerText(left, "n") != "N-1" || headerText(arrived, "n") != "N-2" || len(arrived.Headers) != 4 ||
		headerText(left, HeaderPosition) >= headerText(arrived, HeaderPosition) {
		t.Errorf("the headers are %s and %s", left.Headers, arrived.Headers)
	}
	records, err = e.Encode(&Output{}, streamed(t, "update", wasA, isA, setsOther))
	if err != nil || strings.Contains(string(records[0].Value), "fullDocument") {
		t.Errorf("an update has images that were not asked for: %s %v", records[0].Value, err)
	}
}

func TestDocumentThatLosesItsFieldCanLeaveItsTopic(t *testing.T) {
	e, _ := routedEncoder(t, "TOPIC=t.{doc.tenant}", "FORMAT=document")
	event := streamed(t, "update", wasA, `"fullDocument":{"_id":1}`)
	_, err := e.Encode(&Output{}, event)
	if _, found := errors.AsType[*FieldError](err); !found {
		t.Errorf("got %v", err)
	}
	if records, err := e.Leave(&Output{}, event); err != nil || len(records) != 1 || records[0].Topic != "t.a" || records[0].Value != nil {
		t.Errorf("got %v and %v", records, err)
	}
}

func TestShardKeyPlacesADocumentWithoutAPreImage(t *testing.T) {
	e, _ := routedEncoder(t, "TOPIC=t.{doc.org.name}")
	event := streamed(t, "update", `"documentKey":{"org.name":"a","_id":1}`, `"fullDocument":{"_id":1,"org":{"name":"b"}}`)
	records, err := e.Encode(&Output{}, event)
	if err != nil || len(records) != 2 || records[0].Topic != "t.a" || records[1].Topic != "t.b" || strings.Contains(string(records[1].Value), `"a"`) {
		t.Errorf("got %v and %v", records, err)
	}
}

func TestMaskedFieldReachesNoKeyHeaderOrTopic(t *testing.T) {
	e, err := routedEncoder(t, "TOPIC=t.{doc.email}", "KEY_FIELD=email", "HEADERS=email,phone,meta", "FORMAT=key",
		"FIELDS_MASK=email,meta.user", "FIELDS_EXCLUDE=phone", "MASK_KEY=k")
	if err != nil {
		t.Fatal(err)
	}
	records, err := e.Encode(&Output{}, streamed(t, "update", `"fullDocumentBeforeChange":{"email":"secret1","phone":"secret"}`,
		`"fullDocument":{"email":"secret2","phone":"secret","meta":{"user":"secret"}}`))
	if err != nil || len(records) != 2 {
		t.Fatal(records, err)
	}
	for _, record := range records {
		if text := fmt.Sprintf("%s %s %s %s", record.Topic, record.Key, record.Value, record.Headers); strings.Contains(text, "secret") {
			t.Error(text)
		}
	}
}

func TestDocumentAndKeyRecordsHaveTheWritesTime(t *testing.T) {
	for _, format := range []string{"FORMAT=document", "FORMAT=key"} {
		records, err := newEncoder(t, format).Encode(&Output{}, streamed(t, "insert", isA, `"wallTime":{"$date":{"$numberLong":"1700000000123"}}`))
		if err != nil || headerText(records[0], HeaderTime) != "1700000000123" {
			t.Errorf("%s: %s %v", format, records[0].Headers, err)
		}
	}
}

func TestPlainKeyForgetsTheTypeOfAnotherField(t *testing.T) {
	for stored, parks := range map[string]bool{"number": false, "other:number": false, "number:string": false, "number:number": true} {
		e, _ := New(mustSettings(t, "KEY=plain", "KEY_FIELD=number"), Collection{Namespace: orders, IDType: stored})
		if _, err := e.Encode(&Output{}, streamed(t, "insert", isA)); (err != nil) != parks {
			t.Errorf("after %s: %v", stored, err)
		}
	}
}

func TestRoutingAllocatesNothing(t *testing.T) {
	events := []*change.Event{streamed(t, "update", wasA, isB, setsTenant), streamed(t, "update", isA, setsOther), streamed(t, "delete", wasA)}
	for tenant := range 100 {
		events = append(events, streamed(t, "insert", fmt.Sprintf(`"fullDocument":{"_id":1,"tenant":"t%d","number":%[1]d,"meta":{"user":"u"}}`, tenant)))
	}
	for _, format := range []string{"FORMAT=event", "FORMAT=document", "FORMAT=key"} {
		e, _ := routedEncoder(t, format, "TOPIC=t.{doc.tenant}", "KEY_FIELD=number", "HEADERS=tenant,meta.user=actor")
		var out Output
		encodeAll := func() {
			for _, event := range events {
				if _, err := e.Encode(&out, event); err != nil {
					t.Fatal(err)
				}
			}
		}
		if allocations := testing.AllocsPerRun(5, encodeAll); allocations != 0 {
			t.Errorf("%s allocates %v times for %d events", format, allocations, len(events))
		}
	}
}
