package explain

import (
	"net/http"

	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/report/dashboard"
	"github.com/brink-rl/brink/pkg/api"
)

func registerDashboard(a *httpapi.API) {
	a.Handle("GET /{$}", func(w http.ResponseWriter, _ *http.Request) error { return dashboard.ServePage(w) })
	a.Handle("GET /assets/{name...}", func(w http.ResponseWriter, r *http.Request) error {
		if name := r.PathValue("name"); !dashboard.ServeAsset(w, r, name) {
			return api.Errorf(api.NotFound, "the dashboard has no file %.200q", name)
		}
		return nil
	})
}
