//go:build !unix

package publish

func (dataDir) foreign() bool { return false }
