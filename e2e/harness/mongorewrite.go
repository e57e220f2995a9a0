package harness

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"
)

// RewriteReplies stands in front of a replica set of one member, as a provider's
// proxy does, and returns the URI that leads through it. It calls rewrite, from
// any goroutine, with each field of each reply that has a cursor, at any depth.
func RewriteReplies(t testing.TB, uri string, rewrite func(field *bson.E)) string {
	t.Helper()
	return listenForMongo(t, uri, func(client, server net.Conn) {
		defer server.Close()
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, client)
		}()
		for {
			message, err := readMongoMessage(server)
			if err != nil {
				return
			}
			if _, err := client.Write(rewriteReply(message, rewrite)); err != nil {
				return
			}
		}
	})
}

func rewriteReply(message []byte, rewrite func(*bson.E)) []byte {
	const bodyStart = 16 + 4 + 1 // after the header, the flags and the section's kind
	var body bson.D
	_, _, _, opcode, _, _ := wiremessage.ReadHeader(message)
	if opcode != wiremessage.OpMsg || bson.Raw(message[bodyStart:]).Lookup("cursor").IsZero() || bson.Unmarshal(message[bodyStart:], &body) != nil {
		return message
	}
	visitFields(body, rewrite)
	encoded, _ := bson.Marshal(body) // it was BSON a moment ago
	message = slices.Concat(message[:bodyStart], encoded)
	binary.LittleEndian.PutUint32(message, uint32(len(message)))
	return message
}

func visitFields(value any, visit func(*bson.E)) {
	switch value := value.(type) {
	case bson.D:
		for i := range value {
			visit(&value[i])
			visitFields(value[i].Value, visit)
		}
	case bson.A:
		for _, item := range value {
			visitFields(item, visit)
		}
	}
}
