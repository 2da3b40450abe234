package operator

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
)

// ViewToken opens only the dashboard. It goes into a link, which a browser
// remembers and a person may paste, so it must not be able to open an account.
func ViewToken(adminToken string) string {
	mac := hmac.New(sha256.New, []byte(adminToken))
	mac.Write([]byte("baton.dashboard.v1"))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// RequireToken takes a token only from a header, which no other site can make a browser send.
func RequireToken(tokens ...string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			given, _ := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer ")
			matches := func(token string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1 }
			if !slices.ContainsFunc(tokens, matches) {
				w.Header().Set("WWW-Authenticate", "Bearer")
				http.Error(w, "the admin token is missing or wrong: pass this relay's --admin-token-file, or its --data", http.StatusUnauthorized)
				return
			}
			w.Header().Set("Cache-Control", "no-store")
			next.ServeHTTP(w, request)
		})
	}
}
