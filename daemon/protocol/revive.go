package protocol

// TransferRevive makes a new chat of a copy of one that has left. It is for the link, and
// ends as a move does: with an outcome, which [TransferForget] can forestall.
const TransferRevive Method[ReviveParams, Summary] = "_baton/transfer_revive"

// ReviveParams are the params of [TransferRevive].
type ReviveParams struct {
	FinishParams         // its ReceiveID is a new move's
	SessionID    string  `json:"sessionId"` // a new id
	Revival      Revival `json:"revival"`
	// Backup lists a bundle that the link has. Without it, the chat is revived as it left this daemon.
	Backup *Manifest `json:"backup,omitempty"`
}

// A Revival says what a revived chat was made from.
type Revival struct {
	SessionID string `json:"sessionId"` // of the chat that left
	Machine   string `json:"machine"`   // that had it
	CopiedAt  int64  `json:"copiedAt"`  // what it did after that is missing
}
