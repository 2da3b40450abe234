package daemon_test

import (
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"baton/daemon/internal/bundle"
	"baton/daemon/protocol"
)

// A move is driven step by step, as a plain client or as a link would.
type move struct {
	from, to *host
	key      string // of the freeze
	linkKey  string
	manifest protocol.Manifest
	receive  protocol.Receive
}

func beginMove(from, to *host, p protocol.BeginParams) *move {
	from.t.Helper()
	m := &move{from: from, to: to, key: p.Key, manifest: do(from.peer, protocol.TransferBegin, p)}
	if p.Key != "" {
		m.linkKey = linkKey
	}
	return m
}

const linkKey = "the-links-own"

func byLink(id string) protocol.BeginParams {
	return protocol.BeginParams{SessionID: id, TransferID: uuid.NewString(), Key: "secret-key", To: protocol.Place{Machine: "desk"}}
}

func (m *move) receiveParams() protocol.ReceiveParams {
	p := protocol.ReceiveParams{Manifest: encode(m.manifest)}
	if m.key != "" {
		p.Staging = &protocol.Staging{Key: m.linkKey}
	}
	return p
}

func (m *move) open() *move {
	m.to.t.Helper()
	m.receive = do(m.to.peer, protocol.TransferReceive, m.receiveParams())
	return m
}

func (m *move) staged(path string) string {
	return filepath.Join(m.receive.Dir, protocol.BundleDir, path)
}

func (m *move) read(path string, offset int64) protocol.ReadResult {
	m.from.t.Helper()
	return do(m.from.peer, protocol.TransferRead, protocol.ReadParams{TransferID: m.manifest.TransferID, Path: path, Offset: offset})
}

func (m *move) writeParams(path string, offset int64, data []byte) protocol.WriteParams {
	return protocol.WriteParams{ReceiveID: m.receive.ReceiveID, Path: path, Offset: offset, Page: protocol.Page{Data: data}, Key: m.linkKey}
}

// copy opens the receive and fills it.
func (m *move) copy() *move {
	m.to.t.Helper()
	p := m.receiveParams()
	if p.Staging != nil {
		p.Staging.Keep = map[string]int64{}
	}
	m.receive = do(m.to.peer, protocol.TransferReceive, p)
	for _, f := range m.manifest.Files {
		if m.key != "" {
			check(m.to.t, bundle.Copy(m.staged(f.Path), f))
			continue
		}
		if f.Local != "" { // a link's bundle, which a stranger can get only from the disk
			data, err := os.ReadFile(f.Local)
			check(m.to.t, err)
			do(m.to.peer, protocol.TransferWrite, m.writeParams(f.Path, 0, data[:f.Size]))
			continue
		}
		for offset := int64(0); offset < f.Size; {
			offset = do(m.to.peer, protocol.TransferWrite, m.writeParams(f.Path, offset, m.read(f.Path, offset).Data)).Next
		}
	}
	return m
}

// tamper changes a staged file of a link's move, and the manifest with it.
func (m *move) tamper(path string, change func(string) string) *move {
	t := m.to.t
	t.Helper()
	data, err := os.ReadFile(m.staged(path))
	check(t, err)
	text := change(string(data))
	for i, f := range m.manifest.Files {
		if f.Path == path {
			m.manifest.Files[i].Size = int64(len(text))
		}
	}
	check(t, os.WriteFile(m.staged(path), []byte(text), 0o600))
	return m.open()
}

func (m *move) finishParams() protocol.FinishParams {
	return protocol.FinishParams{ReceiveID: m.receive.ReceiveID, Cwd: m.to.Project, Key: m.linkKey}
}

func (m *move) finish() *move {
	m.to.t.Helper()
	do(m.to.peer, protocol.TransferFinish, m.finishParams())
	return m
}

func (m *move) endParams() protocol.EndParams {
	return protocol.EndParams{SessionID: m.manifest.SessionID, TransferID: m.manifest.TransferID, Key: m.key}
}

func (m *move) commit() *move {
	m.from.t.Helper()
	do(m.from.peer, protocol.TransferCommit, m.endParams())
	return m
}

func (m *move) abort() {
	m.from.t.Helper()
	do(m.from.peer, protocol.TransferAbort, m.endParams())
}

func (m *move) forgetParams() protocol.ForgetParams {
	return protocol.ForgetParams{TransferID: m.manifest.TransferID, SessionID: m.manifest.SessionID, Key: m.linkKey}
}

func (m *move) forget() (landed bool) {
	m.to.t.Helper()
	return do(m.to.peer, protocol.TransferForget, m.forgetParams()).Landed
}

func (m *move) outcomeOn(h *host) protocol.Outcome {
	h.t.Helper()
	return do(h.peer, protocol.TransferOutcome, protocol.OutcomeParams{TransferID: m.manifest.TransferID})
}

func transfer(from, to *host, id string) *move {
	from.t.Helper()
	return beginMove(from, to, protocol.BeginParams{SessionID: id, Interrupt: true}).copy().finish().commit()
}
