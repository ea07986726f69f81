package deploy_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/internal/launch"
)

// The manual's nats commands are run as they are written, on the demo.
func TestRecipesForTheNATSCLI(t *testing.T) {
	launch.Output(t, launch.Tool(t, "nats", "--version"))
	demo := startDemo(t)
	env := []string{"NATS_URL=" + demo.Await(t, `--server (\S+)`)}
	demo.Await(t, ` ev3 `)
	shell := func(script string) string {
		cmd := exec.Command("bash", "-eo", "pipefail", "-c", script)
		cmd.Env = append(append(cmd.Environ(), "XDG_CONFIG_HOME="+t.TempDir()), env...)
		return launch.Output(t, cmd)
	}
	shell("nats consumer add X indexer --pull --defaults")

	var printed strings.Builder
	for _, script := range matches("(?s)```sh\n(nats .*?)```", read(t, "../docs/consuming.md")) {
		printed.WriteString(shell(script))
	}
	mustContain(t, printed.String(), `"id":"ev3:create"`)
	if status := launch.Output(t, feedgate(t, env, "status")); strings.Contains(status, "indexer") || !strings.Contains(status, "archive") {
		t.Errorf("want the consumer archive, and no indexer, in:\n%s", status)
	}
}
