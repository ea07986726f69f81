package embedded

// space is the embedded server's storage, in bytes.
type space struct {
	used int64
	// quota is the server's own limit. It takes three quarters of what it
	// uses and what is free when it starts, and keeps that figure.
	quota int64
	// free is what the disk has left.
	free int64
}

// limit is how far used can grow. Other files on the disk can lower it.
func (s space) limit() int64 { return min(s.quota, s.used+s.free) }

// quotaIsStale reports whether the server is running out of a quota that a
// restart would raise, because the disk has more room than it had.
func (s space) quotaIsStale() bool {
	afterRestart := (s.used + s.free) / 4 * 3
	return s.used > s.quota/4*3 && afterRestart > s.quota+s.quota/10
}
