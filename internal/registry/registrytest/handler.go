package registrytest

import (
	"encoding/json/v2"
	"net/http"
	"strconv"

	"tailrace/internal/registry"
)

// The registry's error codes. The first three digits are the status.
const (
	subjectNotFound = 40401
	schemaNotFound  = 40403
	incompatible    = 40901
	invalidSchema   = 42201
	unavailable     = 50301
)

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	if r.Down.Load() {
		refuse(w, unavailable, "The registry is down")
		return
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /schemas/ids/{id}", r.serveID)
	routes.HandleFunc("GET /subjects/{subject}/versions/latest", r.serveLatest)
	routes.HandleFunc("POST /subjects/{subject}", withSchema(r.serveLookup))
	routes.HandleFunc("POST /subjects/{subject}/versions", withSchema(r.serveRegistration))
	routes.HandleFunc("POST /compatibility/subjects/{subject}/versions/latest", withSchema(r.serveCheck))
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, 40400, "Not found") })
	routes.ServeHTTP(w, request)
}

func (r *Registry) serveID(w http.ResponseWriter, request *http.Request) {
	id, _ := strconv.ParseUint(request.PathValue("id"), 10, 32)
	if version, ok := r.ByID(uint32(id)); ok {
		_ = json.MarshalWrite(w, version)
		return
	}
	refuse(w, schemaNotFound, "Schema not found")
}

func (r *Registry) serveLatest(w http.ResponseWriter, request *http.Request) {
	if versions := r.Versions(request.PathValue("subject")); len(versions) > 0 {
		_ = json.MarshalWrite(w, versions[len(versions)-1])
		return
	}
	refuse(w, subjectNotFound, "Subject not found")
}

func withSchema(serve func(http.ResponseWriter, Version)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		var posted Version
		if err := json.UnmarshalRead(request.Body, &posted); err != nil {
			refuse(w, invalidSchema, err.Error())
			return
		}
		posted.Subject = request.PathValue("subject")
		if posted.Type == registry.Avro {
			posted.Type = ""
		}
		serve(w, posted)
	}
}

func (r *Registry) serveLookup(w http.ResponseWriter, posted Version) {
	if version, ok := find(r.Versions(posted.Subject), posted.sameSchema); ok {
		_ = json.MarshalWrite(w, version)
		return
	}
	refuse(w, schemaNotFound, "Schema not found")
}

func (r *Registry) serveRegistration(w http.ResponseWriter, posted Version) {
	version, err := r.Register(posted.Subject, registry.Schema{Type: posted.Type, Text: posted.Text})
	if err != nil {
		refuse(w, incompatible, err.Error())
		return
	}
	_ = json.MarshalWrite(w, version)
}

func (r *Registry) serveCheck(w http.ResponseWriter, posted Version) {
	earlier := r.Versions(posted.Subject)
	if len(earlier) == 0 {
		refuse(w, subjectNotFound, "Subject not found")
		return
	}
	verdict := struct {
		Compatible bool     `json:"is_compatible"`
		Messages   []string `json:"messages"`
	}{Compatible: true}
	if err := checkCompatible(posted, earlier[len(earlier)-1:]); err != nil {
		verdict.Compatible = false
		verdict.Messages = []string{err.Error()}
	}
	_ = json.MarshalWrite(w, verdict)
}

func refuse(w http.ResponseWriter, code int, message string) {
	w.WriteHeader(code / 100)
	_ = json.MarshalWrite(w, struct {
		Code    int    `json:"error_code"`
		Message string `json:"message"`
	}{code, message})
}
