package link

import (
	"os"
	"path/filepath"
	"strconv"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/daemon/durable"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A spool is a folder of the sealed pages of a parked pass. Any other pass is made
// anew for what the target has. This one is a finished stream, which only a
// decompressor that has seen its start can go on with. So after a restart the
// target reads that start from the spool, and the relay sends only the rest.
//
// A spool only saves time: nothing in it is flushed, and it goes with its receive.
type spool string

var spooledFormat = durable.Format[move.Page]{Name: "baton.link.spooled-page", Version: 1}

const (
	// spoolMargin is more than a daemon wants left free, so a spool never makes it refuse a chat.
	spoolMargin = 128 << 20
	// maxSpooled stops a sender whose pages decompress to nothing.
	maxSpooled = 2 * protocol.MaxBundleBytes / relayproto.MaxPage
)

func (a *arrival) spool() spool { return spool(filepath.Join(a.dir, protocol.SpoolDir)) }

func (s spool) file(index int) string { return filepath.Join(string(s), strconv.Itoa(index)) }

// put keeps a page while the disk has room for the spool and twice the chat.
// Otherwise it gives the spool's room to the chat.
func (s spool) put(page move.Page) {
	free, err := durable.FreeSpace(filepath.Dir(string(s)))
	if err != nil || (free-spoolMargin)/3 < page.Total || page.Index > maxSpooled || s.write(page) != nil {
		s.clear()
	}
}

func (s spool) write(page move.Page) error {
	text, err := spooledFormat.Marshal(page)
	if err == nil && page.Index == 0 {
		err = os.MkdirAll(string(s), durable.DirMode)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(s.file(page.Index), relayproto.JoinFrame(jsonrpc.Frame{Text: text, Page: page.Data}), durable.FileMode)
}

// get returns a page as the disk has it, which a power cut may have damaged.
func (s spool) get(index int) (page move.Page, err error) {
	data, err := os.ReadFile(s.file(index))
	if err != nil {
		return page, err
	}
	frame, err := relayproto.SplitFrame(data)
	if err != nil {
		return page, err
	}
	page, err = spooledFormat.Unmarshal(frame.Text)
	page.Data = frame.Page
	return page, err
}

func (s spool) clear() { _ = os.RemoveAll(string(s)) }

// replayLocked applies the spooled pages again, up to the first that is missing or unusable.
func (a *arrival) replayLocked() {
	for index := 0; ; index++ {
		page, err := a.spool().get(index)
		if err != nil || page.Index != index || index > 0 && page.Pass != a.flow.id {
			return
		}
		plain, err := openPage(a.Secret.cipher(forPages), page)
		if err != nil {
			return
		}
		if index == 0 {
			a.startPassLocked(page.Pass)
		}
		if a.flow.turn.Do(a.ctx, index, func() error { return a.flow.take(page, plain) }) != nil {
			return
		}
	}
}
