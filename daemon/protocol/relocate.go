package protocol

// Methods with which the person continues all chats of one folder in another.
// Each answers with those chats, and refuses while one is in a turn or moving.
const (
	// HoldFolder ends the chats' agents, and lets no prompt of theirs start until
	// they are relocated or the connection ends.
	HoldFolder Method[RelocateParams, []Summary] = "_baton/hold_folder"
	// Relocate changes each chat's folder, and files its agent's memory under the new one.
	Relocate Method[RelocateParams, []Summary] = "_baton/relocate"
)

// RelocateParams are the params of [HoldFolder] and [Relocate]. A chat in
// From/sub goes on in To/sub, or in To if there is no such folder.
type RelocateParams struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Notes are told to each agent with its next prompt.
	Notes []string `json:"notes,omitempty"`
}
