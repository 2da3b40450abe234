package transfer

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"time"

	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// A move is carried by a plain client, or by a link, which alone has a key. A link
//
//   - ends every move that it begins, whatever crashes. So its freeze has no lease, and
//     it may abort a move that never began (R2, R3).
//   - has nobody beside it to reopen a chat or end a stuck agent first.
//   - reads and writes the files of a bundle itself.
//   - brings bundles from other machines. They must be what their manifest says, hold
//     only the chat's own files, and land inside the roots.
func isLink(keyOrHash string) bool { return keyOrHash != "" }

// How long a staging waits for its carrier's next call.
const (
	clientMaxIdle = 24 * time.Hour
	linkMaxIdle   = 7 * 24 * time.Hour
)

func hashKey(key string) string {
	if key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// checkKey refuses all but the carrier that froze a chat (R3).
func checkKey(frozen *chatlog.Departure, key string) error {
	if frozen != nil && frozen.KeyHash != "" && frozen.KeyHash != hashKey(key) {
		return protocol.RefusedKey.Errorf("move %s belongs to this machine's link: see `baton moves`, or take the chat back with `baton cancel %[1]s`",
			frozen.TransferID)
	}
	return nil
}

// admit refuses all but this machine's link once that receives the move. Its staging
// may be a whole chat that still runs elsewhere, and to finish it would make two owners.
func (t *Target) admit(transferID, key string) error {
	if st, _ := t.staging(transferID); key == "" && (st == nil || !st.byLink) {
		return nil
	}
	want, err := os.ReadFile(t.home.Path(protocol.LinkKeyFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if key == "" || hashKey(key) != hashKey(string(want)) {
		return errNotTheLink
	}
	return nil
}

var errNotTheLink = protocol.RefusedKey.Errorf("only this machine's link may do that to a move that it receives: see `baton moves`")
