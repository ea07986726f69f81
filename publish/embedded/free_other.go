//go:build !(linux || darwin || freebsd)

package embedded

import "errors"

func (DataDir) freeBytes() (int64, error) { return 0, errors.ErrUnsupported }
