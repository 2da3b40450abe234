package link

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"baton/client/link/pass"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// A chat's log only grows, on whichever machine. So the hashes that one move made
// of it spare the next the reading. They only save time, and may be lost.
var logHashesFormat = durable.Format[pass.Blocks]{Name: "baton.link.log-hashes", Version: 1}

const (
	stagedLog = protocol.BundleDir + "/" + protocol.LogFile
	// worthRemembering is the size from which hashing a log costs more than a file.
	worthRemembering = 4 << 20
)

func (l *Link) hashesDir() string { return filepath.Join(l.dir, "hashes") }

func (l *Link) hashesFile(chat string) string {
	return filepath.Join(l.hashesDir(), fmt.Sprintf("%x.json", sha256.Sum256([]byte(chat))))
}

func (l *Link) rememberLog(chat string, moved pass.Inventory) {
	if log := moved[stagedLog]; log.Size >= worthRemembering && durable.MkdirAll(l.hashesDir()) == nil {
		_ = logHashesFormat.Save(l.hashesFile(chat), log)
	}
}

func (l *Link) recallLog(chat string) pass.Inventory {
	log, _ := logHashesFormat.Load(l.hashesFile(chat))
	return pass.Inventory{stagedLog: log}
}

func (l *Link) forgetOldLogs() {
	files, _ := os.ReadDir(l.hashesDir())
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > keepTime {
			_ = os.Remove(filepath.Join(l.hashesDir(), file.Name()))
		}
	}
}
