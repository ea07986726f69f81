package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by -ldflags "-X main.version=v1.2.3", for a build that has no
// module version or git history to take one from.
var version string

type versionCommand struct{}

func (*versionCommand) Run(a *app) error {
	_, err := fmt.Fprintln(a.out, versionLine())
	return err
}

func versionLine() string {
	return fmt.Sprintf("feedgate %s (%s, %s/%s)", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
