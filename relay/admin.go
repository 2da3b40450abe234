package relay

import (
	"compress/flate"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"baton/relay/dashboard"
	"baton/relay/operator"
)

// An adminAPI serves the admin listener.
type adminAPI struct {
	node      *node
	registry  *registry
	dashboard *dashboard.Dashboard
}

func (a adminAPI) routes(token string) http.Handler {
	routes := chi.NewRouter()
	routes.Get(healthPath, serveHealth)
	routes.Get(readyPath, a.registry.serveReadiness)
	routes.Method(http.MethodGet, "/metrics", promhttp.HandlerFor(a.node.metrics.registry, promhttp.HandlerOpts{}))
	routes.Method(http.MethodGet, "/*", dashboard.Page())
	routes.Group(func(routes chi.Router) {
		routes.Use(operator.RequireToken(token, operator.ViewToken(token)), middleware.Compress(flate.BestSpeed))
		for path, handler := range a.dashboard.Routes() {
			routes.Get(path, handler)
		}
	})
	api := operator.Server{URL: a.node.url, Store: a.node.store, Router: a.node.router, Log: a.node.log}
	routes.Mount(operator.Root, api.Handler(token))
	routes.With(operator.RequireToken(token)).Mount("/debug", middleware.Profiler())
	return routes
}
