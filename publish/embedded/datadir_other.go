//go:build !unix

package embedded

// BelongsToAnotherUser is false where files have no Unix owner.
func (DataDir) BelongsToAnotherUser() bool { return false }
