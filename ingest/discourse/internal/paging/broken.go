package paging

import "github.com/feedgate/feedgate/ingest/discourse/internal/api"

// FindLastServed is for a forum that fails to serve its newest page, because it
// cannot render one post. It returns a `before`, from low up, that is less than
// a page below that post. hasPosts reports whether a page is served with posts
// on it. Up to release 3.2 the pages above the newest post are served, but empty.
func FindLastServed(low int64, hasPosts func(before int64) (bool, error)) (int64, error) {
	stride, overshot := int64(Step), false
	for stride >= Step && low < api.MaxID-stride {
		ok, err := hasPosts(low + stride)
		if err != nil {
			return 0, err
		}
		if ok {
			low += stride
		} else {
			overshot = true
		}
		if overshot {
			stride /= 2
		} else {
			stride *= 2
		}
	}
	return low, nil
}
