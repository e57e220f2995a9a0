// Package readers tests the typed encodings with other people's libraries. It needs no server.
package readers
