//go:build linux || darwin || freebsd

package embedded

import "syscall"

// freeBytes is the room that is left on the directory's disk.
func (d DataDir) freeBytes() (int64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(string(d), &disk)
	return int64(disk.Bavail) * int64(disk.Bsize), err //nolint:unconvert // the types differ between systems
}
