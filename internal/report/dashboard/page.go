// Package dashboard holds the web app, and hands it out in two forms: served
// beside the API, or as one file with its data inside.
//
// The app is plain ES modules under app/, which import each other by names
// that start with "brink/". An import map points those at the server's files or
// at the report's copies, so nothing is built. Every file in app/views is loaded
// at the start, and every style sheet too.
package dashboard

import (
	"crypto/rand"
	"embed"
	"encoding/json"
	"html/template"
	"io/fs"
	"path"
	"sync"
)

//go:embed app
var embedded embed.FS

//go:embed page.html
var pageText string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageText)) })

// files returns the app's files by their path under app/.
var files = sync.OnceValue(func() map[string][]byte {
	all := map[string][]byte{}
	// Reading embedded files cannot fail.
	app, _ := fs.Sub(embedded, "app")
	_ = fs.WalkDir(app, ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			all[name], _ = fs.ReadFile(app, name)
		}
		return nil
	})
	return all
})

var mediaTypes = map[string]string{".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", "": "text/plain"}

// A page is what page.html is filled with.
type page struct {
	Title, Nonce string
	Icon         template.URL
	Styles       map[string]template.URL
	Modules      map[string]template.URL
	Views        map[string]bool

	// Only a report has these.
	Policy, Licence string
	Documents       []document
}

// newPage returns a page that finds each of the app's files at the given address.
func newPage(title string, address func(name string) string) page {
	p := page{
		Title: title, Nonce: rand.Text(), Icon: template.URL(address("icon.svg")),
		Styles: map[string]template.URL{}, Modules: map[string]template.URL{}, Views: map[string]bool{},
	}
	for name := range files() {
		switch path.Ext(name) {
		case ".css":
			p.Styles[name] = template.URL(address(name))
		case ".js":
			p.Modules["brink/"+name] = template.URL(address(name))
			if path.Dir(name) == "views" {
				p.Views["brink/"+name] = true
			}
		}
	}
	return p
}

// ImportMap returns the whole element, since package template does not know that it holds JSON.
func (p page) ImportMap() (template.HTML, error) {
	imports, err := json.Marshal(map[string]any{"imports": p.Modules}) // which escapes "<"
	return template.HTML(`<script type="importmap" nonce="` + p.Nonce + `">` + string(imports) + "</script>"), err
}

// policy returns a Content-Security-Policy under which only the page's own
// scripts run, no text can become markup, and only the given sources are reached.
func (p page) policy(images, connections string) string {
	own := "'nonce-" + p.Nonce + "'"
	return "default-src 'none'; script-src " + own + "; style-src " + own + "; img-src " + images + "; connect-src " + connections +
		"; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
}
