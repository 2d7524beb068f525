package access

import "net/http"

// rights is a set of things that a token may do.
type rights uint8

const (
	ingest rights = 1 << iota
	read
	metrics
	admin

	public rights = 0
)

func (r rights) String() string {
	return map[rights]string{ingest: "ingest", read: "read", metrics: "metrics", admin: "admin"}[r]
}

// routes says which right each route needs. Whatever is not here needs admin.
// A public route must reveal nothing about any model.
var routes = map[string]rights{
	"GET /healthz":      public,
	"GET /readyz":       public,
	"GET /openapi.json": public,
	"GET /{$}":          public,
	"GET /favicon.ico":  public,
	"GET /assets/":      public,

	"GET /metrics":                     metrics, // its labels name the models
	"GET /v1/ingest/{model}":           ingest,
	"POST /v1/ingest/{model}":          ingest,
	"GET /v1/":                         read,
	"POST /v1/models/{model}/explain":  read,
	"POST /v1/models/{model}/actions":  read,
	"POST /v1/models/{model}/overlaps": read,
	"POST /v1/filter":                  read,
}

// table matches requests just as the services' own ServeMux does, so that no
// spelling of a path can mean one route here and another there.
var table = func() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern := range routes {
		mux.Handle(pattern, listed{})
	}
	return mux
}()

// listed tells a match from the redirect that an unclean path gets.
type listed struct{ http.Handler }

func needed(r *http.Request) rights {
	handler, pattern := table.Handler(r)
	if _, ok := handler.(listed); ok {
		return routes[pattern]
	}
	return admin
}
