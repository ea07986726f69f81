package main

import (
	"runtime/debug"
	"strings"
	"testing"
)

func TestVersionGivesTheCommit(t *testing.T) {
	info := func(module, modified string) *debug.BuildInfo {
		return &debug.BuildInfo{Main: debug.Module{Version: module}, Settings: []debug.BuildSetting{
			{Key: "vcs.revision", Value: "0123456789abcdef0123456789abcdef01234567"}, {Key: "vcs.modified", Value: modified},
		}}
	}
	for want, got := range map[string]build{
		"feedgate v1.2.3 (commit 0123456789ab, go":                   describeBuild("", info("v1.2.3", "false")),
		"feedgate devel (commit 0123456789ab with local changes, go": describeBuild("", info("(devel)", "true")),
		"feedgate v2.0.0 (commit 0123456789ab, go":                   describeBuild("v2.0.0", info("v1.2.3", "false")),
		"feedgate v2.0.0 (go":                                        describeBuild("v2.0.0", &debug.BuildInfo{}),
	} {
		if !strings.HasPrefix(got.String(), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
