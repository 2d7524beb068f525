package dashboard

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"path"

	"github.com/klauspost/compress/gzip"
)

// A Report is the app with the answers that it would otherwise ask a server for.
type Report struct {
	documents []document
	size      int
	zipper    *gzip.Writer // kept, since a new one clears a megabyte
}

// A document is an answer, as gzipped JSON in base 64. The page unpacks it when a view asks for it.
type document struct {
	Path   string
	Packed template.HTML
}

// Add stores the answer to GET /v1/models/{model}/PATH. The empty path is the model's status.
func (r *Report) Add(path string, answer any) error {
	var packed bytes.Buffer
	if r.zipper == nil {
		r.zipper = gzip.NewWriter(nil)
	}
	r.zipper.Reset(&packed)
	if err := json.NewEncoder(r.zipper).Encode(answer); err != nil {
		return fmt.Errorf("encode %s for the report: %w", path, err)
	}
	if err := r.zipper.Close(); err != nil {
		return err
	}
	text := base64.StdEncoding.EncodeToString(packed.Bytes())
	r.documents, r.size = append(r.documents, document{path, template.HTML(text)}), r.size+len(text)
	return nil
}

// Size returns the bytes that the answers so far take up in the file.
func (r *Report) Size() int { return r.size }

// Write writes the report as one HTML file, which can reach no network.
func (r *Report) Write(w io.Writer, title string) error {
	p := newPage(title, func(name string) string {
		return "data:" + mediaTypes[path.Ext(name)] + ";charset=utf-8;base64," + base64.StdEncoding.EncodeToString(files()[name])
	})
	p.Policy, p.Documents, p.Licence = p.policy("data:", "'none'"), r.documents, string(files()["vendor/uplot/LICENSE"])
	return pageTemplate().Execute(w, p)
}
