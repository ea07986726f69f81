package checkpoint

import "bytes"

// maxBackupBytes bounds the memory for the copy of one source's parts.
const maxBackupBytes = 32 << 20

// A Backup is a process's copy of the last checkpoint that it wrote for a source.
// It outlasts each [Store], and takes the checkpoint's place if the bucket loses
// that. The zero value is empty.
type Backup struct {
	checkpoint Checkpoint
	revision   uint64
	// parts is nil if there is no copy: none was made yet, or the parts are too large.
	parts map[int64][]byte
	size  int
}

// replaces reports whether the bucket has lost the checkpoint, or has gone back
// to an earlier one. stored is what the bucket has at this revision, or nil.
func (b *Backup) replaces(stored *Checkpoint, revision uint64) bool {
	if b.parts == nil {
		return false
	}
	return stored == nil || revision < b.revision && stored.SavedAt.Before(b.checkpoint.SavedAt)
}

// updateParts copies changed parts, and removes those that are empty.
func (b *Backup) updateParts(changed map[int64][]byte) {
	for part, data := range changed {
		if b.parts == nil {
			return
		}
		b.size += len(data) - len(b.parts[part])
		switch {
		case b.size > maxBackupBytes:
			b.parts = nil
		case len(data) == 0:
			delete(b.parts, part)
		default:
			b.parts[part] = bytes.Clone(data)
		}
	}
}

// copyOf returns a Backup with a copy of the parts, and no checkpoint yet.
func copyOf(parts map[int64][]byte) Backup {
	b := Backup{parts: map[int64][]byte{}}
	b.updateParts(parts)
	return b
}
