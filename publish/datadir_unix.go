//go:build unix

package publish

import (
	"os"
	"syscall"
)

// foreign reports whether another user's gateway wrote the directory. That
// gateway could not open the files that a tool of ours leaves there.
func (d dataDir) foreign() bool {
	info, err := os.Stat(d.file(lockFile))
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()
}
