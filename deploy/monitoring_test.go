package deploy_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/feedgate/feedgate/internal/launch"
)

// matches returns the first group of each match, sorted, with no repeats.
func matches(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestAlertRules(t *testing.T) {
	launch.Output(t, launch.Tool(t, "promtool", "test", "rules", "alerts_test.yaml"))
}

func TestEachAlertHasARunbookAndACase(t *testing.T) {
	rules := read(t, "alerts.yaml")
	alerts := matches(`alert: (\w+)`, rules)
	if sections := matches(`### (Feedgate\w+)\n`, read(t, "../docs/operations.md")); !slices.Equal(alerts, sections) {
		t.Errorf("the alerts are %v, and the runbook has %v", alerts, sections)
	}
	if fired := matches(`alertname="(\w+)"`, read(t, "alerts_test.yaml")); !slices.Equal(alerts, fired) {
		t.Errorf("the alerts are %v, and the cases fire %v", alerts, fired)
	}
	for _, rule := range strings.Split(rules, "alert: ")[1:] {
		name, _, _ := strings.Cut(rule, "\n")
		mustContain(t, rule, "/docs/operations.md#"+strings.ToLower(name)+"\n")
	}
}

func startDemo(t *testing.T) *launch.Process {
	return launch.Run(t, feedgate(t, nil, "demo", "--http", "127.0.0.1:0", "--listen", "127.0.0.1:0"))
}

// metricsAddress finds the demo's HTTP address in its output.
const metricsAddress = `http://(\S+)/metrics`

func TestMetricsAreThoseThatTheDocsAndRulesName(t *testing.T) {
	metrics := awaitPage(t, "http://"+startDemo(t).Await(t, metricsAddress)+"/metrics", "feedgate_backfill_progress_ratio{", "feedgate_consumer_pending_messages{")
	const needsWebhookListen = "# TYPE feedgate_webhook_calls_total" // which the demo does not set
	exported := matches(`# TYPE feedgate_(\w+)`, metrics+needsWebhookListen)
	if listed := matches("\n\\| `(\\w+)` \\| (?:counter|gauge|histogram) ", read(t, "../docs/operations.md")); !slices.Equal(listed, exported) {
		t.Errorf("the docs list\n%v\nand the gateway exports\n%v", listed, exported)
	}
	for _, name := range matches(`feedgate_(\w+)`, read(t, "alerts.yaml")) {
		if !slices.Contains(exported, name) {
			t.Errorf("a rule uses feedgate_%s, which is not exported", name)
		}
	}
	check := launch.Tool(t, "promtool", "check", "metrics")
	check.Stdin = strings.NewReader(metrics)
	launch.Output(t, check)
}

func TestEveryDashboardQueryReturnsData(t *testing.T) {
	cmd := launch.Tool(t, "prometheus", "--web.listen-address=127.0.0.1:0", "--storage.tsdb.path", t.TempDir())
	rules, err := filepath.Abs("alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	config := strings.NewReplacer("15s", "1s", "feedgate:9464", startDemo(t).Await(t, metricsAddress), "alerts.yaml", rules).Replace(read(t, "compose/prometheus.yaml"))
	cmd.Args = append(cmd.Args, "--config.file", write(t, "prometheus.yaml", config))
	api := "http://" + launch.Run(t, cmd).Await(t, `msg="Listening on".* address=(\S+)`) + "/api/v1/"

	var dashboard struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	if err := json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	var queries []string
	for _, variable := range dashboard.Templating.List[1:] { // the first chooses the data source
		queries = append(queries, regexp.MustCompile(`label_values\((.*), (\w+)\)`).ReplaceAllString(variable.Query, `$1 and on ($2) {$2!=""}`))
	}
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	variables := strings.NewReplacer("$job", "feedgate", "$source", ".+", "$__rate_interval", "1m")
	for _, query := range queries {
		// The comparison drops NaN, which Grafana shows as no data.
		awaitPage(t, api+"query?query="+url.QueryEscape(fmt.Sprintf("(%s) > -Inf", variables.Replace(query))), `"value":`)
	}

	eventually(t, func() error {
		body, err := page(api+"rules", "FeedgateSourceDown")
		if health := matches(`"health":"(\w+)"`, body); err == nil && !slices.Equal(health, []string{"ok"}) {
			return fmt.Errorf("the rules' health is %v", health)
		}
		return err
	})
	awaitPage(t, api+"query?query="+url.QueryEscape(`absent(ALERTS{severity="critical"})`), `"value":`)
}
