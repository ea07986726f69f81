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
	_, err := fmt.Fprintln(a.out, thisBuild())
	return err
}

// A build says which source a binary was made from.
type build struct {
	version string
	// commit is empty unless Go recorded it, which `go run` and -buildvcs=false do not.
	commit   string
	modified bool
}

func thisBuild() build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return describeBuild(version, info)
}

func describeBuild(linkedVersion string, info *debug.BuildInfo) build {
	b := build{version: "devel"}
	switch {
	case linkedVersion != "":
		b.version = linkedVersion
	case info.Main.Version != "" && info.Main.Version != "(devel)":
		b.version = info.Main.Version
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.commit = setting.Value
		case "vcs.modified":
			b.modified = setting.Value == "true"
		}
	}
	return b
}

func (b build) String() string {
	source := ""
	switch {
	case b.modified:
		source = fmt.Sprintf("commit %.12s with local changes, ", b.commit)
	case b.commit != "":
		source = fmt.Sprintf("commit %.12s, ", b.commit)
	case b.version == "devel":
		source = "commit unknown, "
	}
	return fmt.Sprintf("feedgate %s (%s%s, %s/%s)", b.version, source, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func buildVersion() string { return thisBuild().version }
