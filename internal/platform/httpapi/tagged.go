package httpapi

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

const binaryType = "application/octet-stream"

// Tagged is a file with an ETag. It is sent as 304, with no body, to a client that already holds it.
type Tagged struct {
	Data []byte
	Tag  string // it changes whenever Data does, and has no quotes
	Held string // the request's If-None-Match
}

func (Tagged) describe(*API) (int, map[string]*huma.MediaType) {
	return http.StatusOK, map[string]*huma.MediaType{binaryType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
}

func (t Tagged) write(w http.ResponseWriter) {
	tag := `"` + t.Tag + `"`
	w.Header().Set("ETag", tag)
	w.Header().Set("Cache-Control", "private, no-cache")
	if t.Held == "*" || strings.Contains(t.Held, tag) { // a list of tags, which a proxy may have marked as weak
		w.WriteHeader(http.StatusNotModified)
		return
	}
	w.Header().Set("Content-Type", binaryType)
	w.Header().Set("Content-Length", strconv.Itoa(len(t.Data)))
	_, _ = prolonged{w}.Write(t.Data) // a client that has left needs no answer
}
