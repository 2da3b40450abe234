package protocol

// Files finds the files in a chat's folder whose paths are like a query, the best match first.
const Files Method[FilesParams, []string] = "_baton/files"

// MaxFiles is the most that [Files] returns.
const MaxFiles = 50

// FilesParams are the params of [Files].
type FilesParams struct {
	SessionID string `json:"sessionId"`
	Query     string `json:"query"`
}
