package migrate

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// layout is how a connector spells its source partition and its offset.
type layout interface {
	// partition returns the connector's. uri stands in for one that a placeholder hides.
	partition(options Options, uri string) (map[string]string, error)
	read(value []byte) (offset, error)
	write(token change.Position) json.RawMessage
}

// offset is where a connector stopped.
type offset struct {
	position   change.Position // "" in the middle of mongo-kafka's snapshot
	inSnapshot bool
	// incremental lists the collections of an unfinished incremental snapshot, in any of Debezium's spellings.
	incremental string
}

type debeziumLayout struct{}

func (debeziumLayout) partition(options Options, _ string) (map[string]string, error) {
	return map[string]string{"server_id": options["topic.prefix"]}, nil
}

func (debeziumLayout) read(value []byte) (found offset, err error) {
	var stored struct {
		Sec, Ord    int64
		Token       string `json:"resume_token"`
		Initsync    bool
		Collections string `json:"incremental_snapshot_collections"`
	}
	if err := json.Unmarshal(value, &stored); err != nil {
		return found, err
	}
	found = offset{inSnapshot: stored.Initsync, incremental: stored.Collections}
	switch {
	case stored.Token != "":
		// It is the token's BSON since 2.7, and was its hex text, which is base64 too.
		if document, err := base64.StdEncoding.DecodeString(stored.Token); err == nil && bsoncore.Document(document).Validate() == nil {
			stored.Token, _ = bsoncore.Document(document).Lookup("_data").StringValueOK()
		}
		found.position, err = change.ParsePosition(stored.Token)
	case stored.Sec > 0:
		found.position = change.At(bson.Timestamp{T: uint32(stored.Sec), I: uint32(max(stored.Ord, 0))})
	case !stored.Initsync:
		err = errors.New("it has neither a resume token nor a time")
	}
	return found, err
}

func (debeziumLayout) write(token change.Position) json.RawMessage {
	document := bsoncore.NewDocumentBuilder().AppendString("_data", string(token)).Build()
	return fmt.Appendf(nil, `{"sec":%d,"ord":%d,"resume_token":%q}`, token.Time().T, token.Time().I, base64.StdEncoding.EncodeToString(document))
}

type mongoKafkaLayout struct{}

func (mongoKafkaLayout) partition(options Options, otherwise string) (map[string]string, error) {
	if name := options["offset.partition.name"]; name != "" {
		return map[string]string{"ns": name}, nil
	}
	var hidden placeholders
	parts, ok := parseURI(hidden.hide(cmp.Or(options["connection.uri"], mongoKafkaURI)))
	if !ok || hidden.hides(parts.hosts) {
		parts, ok = parseURI(hidden.hide(otherwise))
	}
	if !ok || hidden.hides(parts.hosts) {
		return nil, errors.New("the offset is stored under the hosts of connection.uri, which a placeholder hides: set TAILRACE_MONGO_URI to its value")
	}
	hosts := slices.Sorted(strings.SplitSeq(parts.hosts, ",")) // as the Java driver lists them
	name := parts.scheme + strings.Join(hosts, ",") + "/" + options["database"]
	if options["collection"] != "" {
		name += "." + options["collection"]
	}
	return map[string]string{"ns": name}, nil
}

func (mongoKafkaLayout) read(value []byte) (found offset, err error) {
	var stored struct {
		ID   string `json:"_id"`
		Copy json.RawMessage
	}
	if err := json.Unmarshal(value, &stored); err != nil || stored.Copy != nil {
		return offset{inSnapshot: true}, err
	}
	var token struct {
		Data string `json:"_data"`
	}
	if err := json.Unmarshal([]byte(stored.ID), &token); err != nil {
		return found, fmt.Errorf("its _id is not a resume token: %w", err)
	}
	found.position, err = change.ParsePosition(token.Data)
	return found, err
}

func (mongoKafkaLayout) write(token change.Position) json.RawMessage {
	return fmt.Appendf(nil, `{"_id":%q}`, `{"_data": "`+token+`"}`)
}
