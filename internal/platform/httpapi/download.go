package httpapi

import (
	"bufio"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
)

// A Download is an answer of any length, which is written as it is made. If
// Write fails the connection is broken, so that no client takes a part for the whole.
type Download struct {
	Type  string // the media type
	Write func(io.Writer) error
}

func (Download) describe(*API) (int, map[string]*huma.MediaType) {
	return http.StatusOK, map[string]*huma.MediaType{"*/*": {}}
}

func (d Download) write(w http.ResponseWriter) {
	const chunk = 256 << 10
	w.Header().Set("Content-Type", d.Type)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Disposition", "attachment")
	buffered := bufio.NewWriterSize(prolonged{w}, chunk)
	if d.Write(buffered) != nil || buffered.Flush() != nil {
		panic(http.ErrAbortHandler)
	}
}

// prolonged gives each write its own time.
type prolonged struct{ w http.ResponseWriter }

func (p prolonged) Write(data []byte) (int, error) {
	Prolong(p.w)
	return p.w.Write(data)
}
