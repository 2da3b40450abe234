package agentstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

// An importer is an `opencode import` that waits for its input. Nearly all of an
// import's time is its start, which so need not wait for the chat.
type importer struct {
	input *os.File
	stop  context.CancelFunc
	ready chan struct{} // closed once it reads, or has ended
	done  chan struct{}

	// Set before done is closed.
	said bytes.Buffer
	err  error
}

// startImporter returns nil if it cannot. The importer ends with ctx at the latest.
func (c openCodeCLI) startImporter(ctx context.Context, cwd string) *importer {
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil
	}
	im := &importer{input: input, ready: make(chan struct{}), done: make(chan struct{})}
	ctx, im.stop = context.WithCancel(ctx)
	go func() {
		defer close(im.done)
		im.err = c.exec(ctx, cwd, stdin, &im.said, "import", "/dev/stdin")
		_, _ = stdin.Close(), input.Close() // which ends any write
	}()
	go func() {
		defer close(im.ready)
		const overPipeSize = 128 << 10
		_, _ = input.Write(bytes.Repeat([]byte{' '}, overPipeSize)) // JSON may begin so
	}()
	return im
}

// waits reports whether the importer can still be fed. It is false for none.
func (im *importer) waits() bool {
	if im == nil {
		return false
	}
	select {
	case <-im.done:
		return false
	default:
		return true
	}
}

// feed imports an export of the chat with this id, and ends the importer.
func (im *importer) feed(ctx context.Context, id, file string) error {
	defer im.end()
	ctx, cancel := context.WithTimeout(ctx, openCodePatience)
	defer cancel()
	defer context.AfterFunc(ctx, im.stop)()
	export, err := os.Open(file)
	if err != nil {
		return err
	}
	defer export.Close()
	<-im.ready
	if _, err := io.Copy(im.input, export); err != nil {
		return err
	}
	_ = im.input.Close() // it may have ended
	<-im.done
	return errors.Join(im.err, checkImported(id, im.said.String()))
}

func (im *importer) end() {
	if im != nil {
		im.stop()
		<-im.done
	}
}

// importers are the two that an arriving chat needs. The zero value has none.
type importers struct {
	trial, real *importer
	store       *openCodeStore
	folder      string // OpenCode files a chat under the project that it found as it started
}

// start makes sure that both wait in cwd. The trial's database goes into scratch.
func (ims *importers) start(ctx context.Context, s *openCodeStore, cwd, scratch string) {
	folder := stampFolder(cwd)
	if ims.trial.waits() && ims.real.waits() && ims.folder == folder && ims.store.cli.equal(s.cli) {
		return
	}
	ims.end()
	if trial := filepath.Join(scratch, "trial"); os.RemoveAll(trial) == nil {
		*ims = importers{s.cli.withData(trial).startImporter(ctx, cwd), s.cli.startImporter(ctx, cwd), s, folder}
	}
}

// await returns once both have started, or have had ample time to.
func (ims *importers) await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, im := range []*importer{ims.trial, ims.real} {
		if im != nil {
			select {
			case <-im.ready:
			case <-ctx.Done():
			}
		}
	}
}

func (ims *importers) end() {
	ims.trial.end()
	ims.real.end()
	*ims = importers{}
}
