package dashboard

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"path"
	"time"
)

// ServePage answers with the live dashboard. It holds nothing of any model.
func ServePage(w http.ResponseWriter) error {
	p := newPage("Brink", func(name string) string { return "./assets/" + name })
	var body bytes.Buffer
	if err := pageTemplate().Execute(&body, p); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", p.policy("'self'", "'self'")+"; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // it fails only if the client has gone
	return nil
}

// ServeAsset answers with one of the app's files, or returns false if there is none of that name.
func ServeAsset(w http.ResponseWriter, r *http.Request, name string) bool {
	content, found := files()[name]
	if found {
		w.Header().Set("Content-Type", mediaTypes[path.Ext(name)]+"; charset=utf-8")
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
	return found
}
