//go:build unix

package embedded

import (
	"os"
	"syscall"
)

// BelongsToAnotherUser reports whether another user's gateway wrote the directory. That
// gateway could not open the files that this process leaves there.
func (d DataDir) BelongsToAnotherUser() bool {
	info, err := os.Stat(d.file(lockFile))
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()
}
