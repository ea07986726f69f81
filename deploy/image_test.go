package deploy_test

import (
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/internal/launch"
)

const certificates = "/etc/ssl/certs/ca-certificates.crt"

// A store is buildah with images of its own, and no need for an engine.
type store struct {
	t    *testing.T
	root string
}

func (s store) command(args ...string) *exec.Cmd {
	cmd := launch.Tool(s.t, "buildah", append([]string{"--storage-driver=vfs", "--root", s.root + "/images", "--runroot", s.root + "/run"}, args...)...)
	cmd.Env = append(cmd.Environ(), "BUILDAH_ISOLATION=chroot")
	return cmd
}

func (s store) do(args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(launch.Output(s.t, s.command(args...)))
}

// makeBuilder stands in for the golang image, so that nothing is pulled. It
// returns the flags that lend it this machine's Go and caches.
func (s store) makeBuilder() []string {
	launch.Output(s.t, exec.Command("go", "mod", "download"))
	builder := s.do("from", "scratch")
	for _, file := range append(matches(`(/\S+)`, launch.Output(s.t, launch.Tool(s.t, "ldd", "/bin/sh"))), "/bin/sh", certificates) {
		target, err := filepath.EvalSymlinks(file)
		if err != nil {
			s.t.Fatal(err)
		}
		s.do("copy", builder, target, file)
	}
	flags := []string{"--build-arg", "BUILDER=localhost/builder", "--volume", s.t.TempDir() + ":/tmp"}
	for name, mode := range map[string]string{"GOROOT": "ro", "GOMODCACHE": "rw", "GOCACHE": "rw"} {
		dir := strings.TrimSpace(launch.Output(s.t, exec.Command("go", "env", name)))
		s.do("config", "--env", name+"="+dir, builder)
		flags = append(flags, "--volume", dir+":"+dir+":"+mode)
	}
	s.do("config", "--env", "PATH=$GOROOT/bin:/bin", "--env", "GOPROXY=off", builder)
	s.do("commit", "--rm", builder, "builder")
	return flags
}

func TestImage(t *testing.T) {
	if !launch.AllTools() {
		t.Skip("slow, and needs root and buildah: set FEEDGATE_TEST_TOOLS=1")
	}
	s := store{t, t.TempDir()}
	s.do(append(append([]string{"build", "--pull-never", "--build-arg", "VERSION=v9.8.7", "--tag", "feedgate"}, s.makeBuilder()...), "..")...)
	mustContain(t, s.do("inspect", "--type", "image", "--format", "{{.OCIv1.Config}}", "feedgate"),
		"65532:65532", "9464/tcp", "FEEDGATE_HTTP=:9464", "[feedgate] [run]", "map[/data:{}]")
	container := s.do("from", "--pull-never", "feedgate")
	mustContain(t, read(t, s.do("mount", container)+certificates), "BEGIN CERTIFICATE")

	forum := httptest.NewServer(discoursetest.New(discoursetest.Options{History: 20}))
	t.Cleanup(forum.Close)
	config := write(t, "feedgate.yaml", "discourse: [{name: meta, backfill: true, url: "+forum.URL+"}]")
	s.do("copy", "--chmod=644", container, config, "/etc/feedgate.yaml")
	// The container shares this machine's network, so it gets free ports.
	s.do("config", "--env", "FEEDGATE_HTTP=127.0.0.1:0", "--env", "FEEDGATE_CONFIG=/etc/feedgate.yaml", container)
	gateway := launch.Run(t, s.command("run", container, "--", "feedgate", "run", "--listen", "127.0.0.1:0"))
	defer gateway.Stop()
	awaitPage(t, "http://"+gateway.Await(t, `http=(\S+)`)+"/metrics", `version="v9.8.7"`, `feedgate_stream_messages{stream="DISCOURSE"} 20`)
	gateway.Stop()

	mustContain(t, s.do("run", container, "--", "feedgate", "check"), "data in /data")
	demo := launch.Run(t, s.command("run", container, "--", "feedgate", "demo", "--listen", "127.0.0.1:0"))
	defer demo.Stop() // killing buildah would leave the container running
	demo.Await(t, `discourse\.post `)
}
