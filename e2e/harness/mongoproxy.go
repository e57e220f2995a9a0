package harness

import (
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"
)

// Intercept sees a command before the server does, and may hold it up. It
// returns the reply to give in the server's place, or nil to pass the command on.
// Commands on different connections are intercepted at the same time.
type Intercept func(name string, command bson.Raw) (reply bson.M)

// MongoError returns the reply of a failed command.
func MongoError(code int32, message string) bson.M {
	return bson.M{"ok": 0, "code": code, "errmsg": message}
}

// MongoProxy returns a URI that leads through intercept to the first host of a
// plaintext URI. It stands in for fail points, of which a server has one setting
// for all tests. The driver's handshakes and heartbeats pass unseen.
func MongoProxy(t testing.TB, uri string, intercept Intercept) string {
	t.Helper()
	return listenForMongo(t, uri, func(client, server net.Conn) { relayCommands(client, server, intercept) })
}

// listenForMongo returns a URI each of whose connections is relayed to the first host of another.
func listenForMongo(t testing.TB, uri string, relay func(client, server net.Conn)) string {
	t.Helper()
	upstream, err := url.Parse(uri)
	Must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if server, err := new(net.Dialer).DialContext(t.Context(), "tcp", upstream.Host); err == nil {
					relay(client, server)
				}
			}()
		}
	}()
	return "mongodb://" + listener.Addr().String() + "/?directConnection=true"
}

func relayCommands(client, server net.Conn, intercept Intercept) {
	defer server.Close()
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, server)
	}()
	for {
		message, err := readMongoMessage(client)
		if err != nil {
			return
		}
		to := server
		if reply := replyTo(message, intercept); reply != nil {
			to = client
			message = reply
		}
		if _, err := to.Write(message); err != nil {
			return
		}
	}
}

func readMongoMessage(from io.Reader) ([]byte, error) {
	length := make([]byte, 4)
	if _, err := io.ReadFull(from, length); err != nil {
		return nil, err
	}
	message := make([]byte, binary.LittleEndian.Uint32(length))
	_, err := io.ReadFull(from, message[copy(message, length):])
	return message, err
}

// replyTo returns the message that intercept has for a request, if any.
func replyTo(request []byte, intercept Intercept) []byte {
	const flagsAndSectionType = 5
	_, id, _, opcode, body, _ := wiremessage.ReadHeader(request)
	if opcode != wiremessage.OpMsg {
		return nil
	}
	command, _, _ := bsoncore.ReadDocument(body[flagsAndSectionType:])
	if _, err := command.LookupErr("lsid"); err != nil { // the driver's own commands have no session
		return nil
	}
	reply := intercept(command.Index(0).Key(), bson.Raw(command))
	if reply == nil {
		return nil
	}
	document, _ := bson.Marshal(reply)
	start, message := wiremessage.AppendHeaderStart(nil, 0, id, wiremessage.OpMsg)
	message = append(append(message, make([]byte, flagsAndSectionType)...), document...)
	return bsoncore.UpdateLength(message, start, int32(len(message)))
}
