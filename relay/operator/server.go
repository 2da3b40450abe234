package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"baton/relay/cluster"
	"baton/relay/store"
)

// apiHeader tells the relay's answers from those of a proxy, or of another server.
const apiHeader = "Baton-Operator-Api"

// maxLabel is in characters.
const maxLabel = 100

// A Server serves the API on one node. Any node of a cluster gives the same answers.
type Server struct {
	URL    string // that machines join
	Store  *store.Store
	Router *cluster.Router
	Log    *slog.Logger
}

// Handler serves the paths under [Root] to whoever has the admin token.
func (s Server) Handler(token string) http.Handler {
	routes := chi.NewRouter()
	routes.Use(middleware.SetHeader(apiHeader, "1"), RequireToken(token))
	routes.Get(codesPath, answer(s.listCodes))
	routes.Post(restorePath, answer(s.restore))
	routes.Post(emptyPath, answer(s.acceptLoss))
	routes.Group(func(routes chi.Router) {
		routes.Use(s.requireAccounts)
		routes.Post(codesPath, answer(s.invite))
		routes.Delete(codesPath+"/*", answer(s.revokeCode))
		routes.Get(accountsPath, answer(s.listAccounts))
		routes.Patch(accountsPath+"/*", answer(s.labelAccount))
		routes.Delete(accountsPath+"/*", answer(s.removeAccount))
		routes.Get(machinesPath, answer(s.listMachines))
		routes.Delete(machinesPath+"/*", answer(s.barMachine))
		routes.Get(backupPath, s.backup)
	})
	return routes
}

// requireAccounts keeps a store that was wiped from passing for a new one.
func (s Server) requireAccounts(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if s.Store.Lost() {
			http.Error(w, store.ErrLost.Error(), http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, request)
	})
}

// A mistake is the caller's, and has the HTTP status for it.
type mistake struct {
	error
	status int
}

func mistakef(status int, format string, args ...any) error {
	return mistake{fmt.Errorf(format, args...), status}
}

// answer serves what work returns as JSON.
func answer[T any](work func(context.Context, *http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		result, err := work(request.Context(), request)
		if err != nil {
			fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // fails only if the client has gone
	}
}

// fail takes an error that is no [mistake] for the store's.
func fail(w http.ResponseWriter, err error) {
	m, _ := errors.AsType[mistake](err)
	http.Error(w, err.Error(), cmp.Or(m.status, http.StatusServiceUnavailable))
}

// record logs an act, and where it was asked from.
func (s Server) record(request *http.Request, act string, args ...any) {
	s.Log.Info(act, append(args, "operator", request.RemoteAddr)...)
}

func named(request *http.Request) string { return strings.TrimSpace(chi.URLParam(request, "*")) }

// readLabel reads a body that has a label, or is empty.
func readLabel(request *http.Request) (string, error) {
	var body labelled
	decoder := json.NewDecoder(io.LimitReader(request.Body, 1<<20))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		return "", mistakef(http.StatusBadRequest, `the body must be {"label": "TEXT"}: %w`, err)
	}
	label := strings.TrimSpace(body.Label)
	switch length := utf8.RuneCountInString(label); {
	case length > maxLabel:
		return "", mistakef(http.StatusBadRequest, "the label has %d characters, and the limit is %d", length, maxLabel)
	case strings.ContainsFunc(label, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) }):
		return "", mistakef(http.StatusBadRequest, "a label is one line with no control characters, and %+q is not", label)
	case label != "" && !strings.ContainsFunc(label, func(r rune) bool { return unicode.In(r, unicode.L, unicode.N, unicode.P, unicode.S) }):
		return "", mistakef(http.StatusBadRequest, "the label %+q has nothing that can be seen", label)
	}
	return label, nil
}
