package deploy_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"go.yaml.in/yaml/v4"

	"github.com/feedgate/feedgate/internal/launch"
)

const (
	chart         = "helm/feedgate"
	exampleValues = chart + "/example-values.yaml"
)

func TestChart(t *testing.T) {
	launch.Output(t, launch.Tool(t, "helm", "lint", "--strict", chart, "--values", exampleValues))
	render := func(template string, args ...string) string {
		return launch.Output(t, launch.Tool(t, "helm", append([]string{"template", chart, "-f", exampleValues, "--show-only", "templates/" + template}, args...)...))
	}

	var configMap struct{ Data map[string]string }
	if err := yaml.Unmarshal([]byte(render("configmap.yaml")), &configMap); err != nil {
		t.Fatal(err)
	}
	env := []string{"NATS_PASSWORD=secret-1", "DISCOURSE_KEY=secret-2", "X_TOKEN=secret-3"}
	config := write(t, "feedgate.yaml", configMap.Data["feedgate.yaml"])
	mustContain(t, launch.Output(t, feedgate(t, env, "check", "--config", config)), "nats://nats:4222", ":9464")

	mustContain(t, render("deployment.yaml", "--set", "fileSecrets={tls}"),
		"replicas: 2", `secretRef: {name: "feedgate-keys"}`, "/etc/feedgate-secrets/tls", `secretName: "tls"`)

	mustContain(t, render("servicemonitor.yaml"), "port: http")
	rule := render("prometheusrule.yaml", "--set", "prometheusRule.labels.release=main")
	mustContain(t, rule, "\n    release: main\n")
	_, spec, _ := strings.Cut(rule, "\nspec:\n")
	mustContain(t, launch.Output(t, launch.Tool(t, "promtool", "check", "rules", write(t, "rules.yaml", spec))), fmt.Sprint(strings.Count(read(t, "alerts.yaml"), "- alert:"), " rules"))
}

func TestChartRendersValues(t *testing.T) {
	for values, want := range map[string]string{
		`image: {tag: 20270104}`:            `image: "feedgate:20270104"`,
		`image: {tag: 1.2}`:                 `image: "feedgate:1.2"`,
		`image: {tag: "1.10"}`:              `image: "feedgate:1.10"`,
		`config: {webhook_listen: ":9465"}`: `{name: webhook, port: 9465, targetPort: webhook}`,
	} {
		mustContain(t, launch.Output(t, launch.Tool(t, "helm", "template", chart, "-f", exampleValues, "-f", write(t, "values.yaml", values))), want)
	}
}

func TestChartRefusesMistakes(t *testing.T) {
	for setting, named := range map[string]string{
		"replicaCount=3":                       "replicaCount",
		"replicas=two":                         "replicas",
		"envSecrets=keys":                      "envSecrets",
		"serviceMonitor.enable=true":           "enable",
		"config.webhook_listen=127.0.0.1:9465": "webhook_listen",
	} {
		out, err := launch.Tool(t, "helm", "template", chart, "-f", exampleValues, "--set", setting).CombinedOutput()
		if err == nil || !strings.Contains(string(out), named) {
			t.Errorf("%s gave %v:\n%.500s", setting, err, out)
		}
	}
}

func TestChartNeedsANATSURL(t *testing.T) {
	out, err := launch.Tool(t, "helm", "template", chart).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "set config.nats.url") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

func TestCompose(t *testing.T) {
	// A password that starts like a number must not be parsed as one.
	env := write(t, ".env", "FEEDGATE_NATS_PASSWORD=1e5f\nSUBSCRIBER_NATS_PASSWORD=2b\nADMIN_NATS_PASSWORD=3k\n"+
		"GRAFANA_PASSWORD=4\nDISCOURSE_URL=https://forum.example.com\n")
	rendered := launch.Output(t, launch.Tool(t, "docker-compose", "--file", "compose/compose.yaml", "--env-file", env, "config", "--format", "json"))
	var project struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Volumes     []struct{ Type, Source, Target string }
		}
	}
	if err := json.Unmarshal([]byte(rendered), &project); err != nil {
		t.Fatal(err)
	}
	mounts := map[string]string{}
	for _, service := range project.Services {
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Error(err)
			}
			mounts[volume.Target] = volume.Source
		}
	}

	// The move runs at every start, so it must also succeed when there is nothing to move.
	volume := t.TempDir()
	must(t, os.MkdirAll(volume+"/jetstream/$G/streams/KV_feedgate_cursors", 0o700))
	script := strings.ReplaceAll(project.Services["move-streams"].Command[2], "$$", "$") // as Compose does when it runs it
	for range 2 {
		launch.Output(t, launch.Isolated(volume, []string{"PATH=" + os.Getenv("PATH")}, "sh", "-c", script))
	}
	_, err := os.Stat(volume + "/jetstream/FEEDGATE/streams/KV_feedgate_cursors")
	must(t, err)

	gateway := project.Services["feedgate"].Environment
	check := feedgate(t, nil, "check", "--config", mounts[gateway["FEEDGATE_CONFIG"]])
	for name, value := range gateway {
		check.Env = append(check.Env, name+"="+value)
	}
	mustContain(t, launch.Output(t, check), "nats://nats:4222")

	for name, value := range project.Services["nats"].Environment {
		t.Setenv(name, value)
	}
	options, err := server.ProcessConfigFile(mounts["/etc/nats/feedgate.conf"])
	if err != nil {
		t.Fatal(err)
	}
	user := options.Users[slices.IndexFunc(options.Users, func(u *server.User) bool { return u.Username == "feedgate" })]
	if user.Password != gateway["NATS_PASSWORD"] {
		t.Errorf("NATS expects %s with %q, and the gateway has %q", user.Username, user.Password, gateway["NATS_PASSWORD"])
	}
}

func TestSystemdUnit(t *testing.T) {
	unit := strings.ReplaceAll(read(t, "systemd/feedgate.service"), "/usr/local/bin", filepath.Dir(feedgate(t, nil).Path))
	// An unknown key is only a warning.
	if out, err := launch.Tool(t, "systemd-analyze", "verify", write(t, "feedgate.service", unit)).CombinedOutput(); err != nil || strings.Contains(string(out), "feedgate") {
		t.Errorf("got %v:\n%s", err, out)
	}
}
