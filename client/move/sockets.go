package move

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	"baton/daemon/protocol"
)

// socketPage is small enough to stay in a core's cache while it is encoded.
const socketPage = 256 << 10

// sockets is a [Transfer]'s two daemons as a [Source] and a [Target]. There is
// one pass. Its first page is the manifest, and each later one a piece of a file.
// A receipt is the move's last [State].
type sockets struct {
	Transfer
	chat   protocol.Summary
	report Report

	begun      chan struct{} // closed when begin has answered; nil before it is called
	neverBegan bool          // that answer was a refusal
	manifest   protocol.Manifest
	pieces     []piece

	inOrder   *Sequencer // of the writes; nil until there is a manifest
	receiveID string
	declined  bool // the target has answered finish with a clear no
}

type piece struct {
	path         string
	offset, size int64
	done         int64
}

func (s *sockets) Describe(context.Context) (Description, error) { return Description{}, nil }

// Check finds, before a turn is cut, what a plain daemon would say only after the freeze.
func (s *sockets) Check(ctx context.Context, _ Description) (none Inventory, err error) {
	s.report.Cwd = cmp.Or(s.Cwd, s.chat.Cwd)
	if info, err := os.Stat(s.report.Cwd); err != nil || !info.IsDir() {
		return none, ReasonFolder.Refuse("there is no folder %s: create it, or name another with --cwd", s.report.Cwd)
	}
	there, err := protocol.Info.Call(ctx, s.To, protocol.SessionRef{SessionID: s.chat.SessionID})
	if err == nil && there.Status != protocol.StatusClosed && !there.Moving {
		return none, ReasonExists.Refuse("the daemon at %s has this chat already: name another with --to", s.ToSocket)
	} else if err != nil && protocol.Code(err) == 0 {
		return none, ReasonFailed.Refuse("%v", err)
	}
	if status, err := protocol.Status.Call(ctx, s.To, protocol.Empty{}); err == nil &&
		!slices.Contains(status.Harnesses, s.chat.Harness) {
		return none, ReasonAgent.Refuse("the target has no harness %q: add it to the config.json in %s", s.chat.Harness, status.Home)
	}
	_, err = protocol.Probe.Call(ctx, s.To, protocol.ProbeParams{Harness: s.chat.Harness, Model: s.chat.Model})
	if protocol.Data(err).Refusal == protocol.RefusedHarness { // not every daemon can probe
		return none, FromDaemon(err)
	}
	return none, nil
}

func (s *sockets) Open(ctx context.Context, _ Request) (Page, error) {
	// The call outlives ctx, because only its answer tells which freeze to abort.
	var raw json.RawMessage
	var err error
	s.begun = make(chan struct{})
	params := protocol.BeginParams{
		SessionID: s.chat.SessionID, TransferID: s.report.MoveID, To: protocol.Place{Socket: s.ToSocket},
		Interrupt: s.Interrupt, Continue: s.Interrupt, AfterTurn: !s.Interrupt,
	}
	go func() {
		defer close(s.begun)
		if err = s.From.Call(context.WithoutCancel(ctx), string(protocol.TransferBegin), params, &raw); err == nil {
			err = json.Unmarshal(raw, &s.manifest)
		}
		s.neverBegan = protocol.Code(err) == protocol.CodeRefused
	}()
	select {
	case <-ctx.Done():
		return Page{}, ctx.Err()
	case <-s.begun:
	}
	if err != nil {
		return Page{}, FromDaemon(err)
	}
	s.report.MoveID, s.report.Bytes, s.report.Notes = s.manifest.TransferID, s.manifest.Size(), s.manifest.Warnings
	s.report.LeftBehind = append(s.report.LeftBehind, s.manifest.LeftBehind...)
	s.report.FrozenAt = time.Now().UnixMilli()
	s.pieces, s.inOrder = cut(s.manifest.Files), NewSequencer(0)
	return Page{Total: s.report.Bytes, Last: len(s.pieces) == 0, Data: raw}, nil
}

func cut(files []protocol.BundleFile) (pieces []piece) {
	var done int64
	for _, f := range files {
		for offset := int64(0); offset < f.Size; offset += socketPage {
			pieces = append(pieces, piece{f.Path, offset, min(socketPage, f.Size-offset), done + min(offset+socketPage, f.Size)})
		}
		done += f.Size
	}
	return pieces
}

func (s *sockets) Read(ctx context.Context, _ string, index int) (Page, error) {
	if index > len(s.pieces) {
		return Page{Past: true}, nil
	}
	p := s.pieces[index-1]
	page := Page{Index: index, Last: index == len(s.pieces), Done: p.done, Total: s.report.Bytes}
	read, err := protocol.TransferRead.Call(ctx, s.From, protocol.ReadParams{
		TransferID: s.manifest.TransferID, Epoch: s.manifest.Epoch, Path: p.path, Offset: p.offset, Limit: &p.size,
	})
	page.Data = read.Data
	if err == nil && int64(len(read.Data)) != p.size {
		err = ReasonCorrupt.Refuse("the source sent %d bytes of %s where its manifest promised %d", len(read.Data), p.path, p.size)
	}
	return page, FromDaemon(err)
}

func (s *sockets) Write(ctx context.Context, page Page) (none Inventory, err error) {
	return none, s.inOrder.Do(ctx, page.Index, func() error {
		if page.Index == 0 {
			opened, err := protocol.TransferReceive.Call(ctx, s.To, protocol.ReceiveParams{Manifest: page.Data})
			s.receiveID = opened.ReceiveID
			return FromDaemon(err)
		}
		p := s.pieces[page.Index-1]
		_, err := protocol.TransferWrite.Call(ctx, s.To, protocol.WriteParams{
			Page: protocol.Page{Data: page.Data}, ReceiveID: s.receiveID, Epoch: s.manifest.Epoch, Path: p.path, Offset: p.offset,
		})
		return FromDaemon(err)
	})
}

func (s *sockets) Release(context.Context) ([]byte, error) {
	s.report.Released = true
	return nil, nil
}

// Finish fails with a refusal even if the chat has landed, as when a reply was
// lost. Only Forget tells.
func (s *sockets) Finish(ctx context.Context, _ []byte) ([]byte, error) {
	landed, err := protocol.TransferFinish.Call(ctx, s.To, protocol.FinishParams{
		ReceiveID: s.receiveID, Epoch: s.manifest.Epoch, Cwd: s.Cwd, Name: s.Name, LeftBehind: s.manifest.LeftBehind,
		From: protocol.Place{Socket: s.FromSocket, SessionID: s.chat.SessionID}.JSON(),
	})
	if err != nil {
		s.declined = protocol.Code(err) == protocol.CodeInvalidParams || protocol.Code(err) == protocol.CodeRefused
		return nil, FromDaemon(err)
	}
	s.report.Name, s.report.Cwd = landed.Name, landed.Cwd
	return []byte(Landed), nil
}

func (s *sockets) Forget(ctx context.Context, _ *Refusal) ([]byte, error) {
	if s.inOrder == nil {
		return []byte(GivenBack), nil // the target never heard of the move
	}
	forgot, err := protocol.TransferForget.Call(ctx, s.To, protocol.ForgetParams{
		TransferID: s.manifest.TransferID, SessionID: s.chat.SessionID,
	})
	switch {
	case forgot.Landed:
		return []byte(Landed), err
	case s.declined && protocol.Code(err) == protocol.CodeUnknownMethod:
		err = nil // not every v1 daemon has forget, and only we could finish again
	}
	return []byte(GivenBack), err
}

func (s *sockets) Withdraw(ctx context.Context, why *Refusal) (Result, error) {
	if s.report.Reason == "" {
		s.report.Reason, s.report.Error = why.Reason, why.Text
	}
	if s.report.Released {
		return Result{State: Moving}, nil
	}
	return s.giveBack(ctx)
}

func (s *sockets) Settle(ctx context.Context, receipt []byte) (Result, error) {
	if State(receipt) != Landed {
		return s.giveBack(ctx)
	}
	params := s.endParams(s.manifest)
	params.To = protocol.Place{Socket: s.ToSocket, SessionID: s.chat.SessionID, Cwd: s.report.Cwd}.JSON()
	_, err := protocol.TransferCommit.Call(ctx, s.From, params)
	return Result{State: Landed}, err
}

func (s *sockets) endParams(m protocol.Manifest) protocol.EndParams {
	return protocol.EndParams{SessionID: s.chat.SessionID, TransferID: cmp.Or(m.TransferID, s.report.MoveID), Epoch: m.Epoch}
}

// giveBack aborts until begin has answered, and once more after that.
func (s *sockets) giveBack(ctx context.Context) (Result, error) {
	s.report.Cwd, s.report.Released = "", false
	for answered := s.begun == nil; !answered; {
		var manifest protocol.Manifest
		select {
		case <-s.begun:
			manifest, answered = s.manifest, true
		case <-time.After(20 * time.Millisecond):
		}
		_, err := protocol.TransferAbort.Call(ctx, s.From, s.endParams(manifest))
		// Only the last abort counts: a plain daemon chooses the id and the epoch
		// itself, and a begin that it refused has left no freeze.
		if answered && !s.neverBegan && err != nil && protocol.Data(err).Refusal != protocol.RefusedUnknown {
			return Result{}, errors.Join(errors.New("the source did not take the chat back"), err)
		}
	}
	return Result{State: GivenBack}, nil
}
