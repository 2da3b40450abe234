package protocol

// A Setup is a command that the person has ordered to run in a chat's folder before its queue does.
type Setup struct {
	Command string `json:"command"` // for sh
	// Folder tells the chat's folder from every other, also from an earlier one at its path.
	Folder string `json:"folder"`
}
