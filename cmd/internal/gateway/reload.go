package gateway

import (
	"log/slog"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/feedgate/feedgate/cmd/internal/config"
)

// A reloader gives running sources new settings: from the config file when it is
// asked to, and from a secret's own file when the upstream refuses the secret.
type reloader struct {
	options Options
	// atStart has the values of the keys that only a restart changes.
	atStart *config.Config
	sources *sourceSet
	// rereadErrors has each refused source's last failure to read its secrets, so
	// that the failure is logged once.
	rereadErrors map[string]string

	applied, failed                 prometheus.Counter
	lastSuccessful, restartRequired prometheus.Gauge
}

func newReloader(atStart *config.Config, sources *sourceSet, options Options, registry prometheus.Registerer) *reloader {
	auto := promauto.With(registry)
	reloads := auto.NewCounterVec(prometheus.CounterOpts{
		Name: "feedgate_config_reloads_total", Help: "Reloads of the config file, by their result.",
	}, []string{"result"})
	r := &reloader{
		options: options,
		atStart: atStart,
		sources: sources,
		applied: reloads.WithLabelValues("applied"),
		failed:  reloads.WithLabelValues("failed"),
		lastSuccessful: auto.NewGauge(prometheus.GaugeOpts{
			Name: "feedgate_config_last_reload_successful", Help: "0 if the last reload failed, so that the old config still runs.",
		}),
		restartRequired: auto.NewGauge(prometheus.GaugeOpts{
			Name: "feedgate_config_restart_required", Help: "1 if the last reload left changed keys that only a restart applies.",
		}),
	}
	r.lastSuccessful.Set(1)
	return r
}

// reload applies the config file, or changes nothing.
func (r *reloader) reload() {
	next, changes, err := r.applyFile()
	if err != nil {
		r.failed.Inc()
		r.lastSuccessful.Set(0)
		r.options.Log.Error("reload failed; the old config still runs", "error", err)
		return
	}
	r.applied.Inc()
	r.lastSuccessful.Set(1)
	r.restartRequired.Set(0)
	if keys := r.atStart.RestartKeys(next); len(keys) > 0 {
		r.restartRequired.Set(1)
		r.options.Log.Warn("these keys keep their old values until feedgate is restarted", "keys", strings.Join(keys, ","))
	}
	r.options.Log.Info("reloaded the config",
		names("added", changes.Added), names("changed", changes.Changed), names("removed", changes.Removed),
		"unchanged", len(next.Sources)-len(changes.Added)-len(changes.Changed))
	r.options.Level.Set(next.Log.Level)
}

func (r *reloader) applyFile() (*config.Config, config.Changes, error) {
	next, err := r.options.Load()
	if err != nil {
		return nil, config.Changes{}, err
	}
	r.options.Secrets.Add(next.Secrets()...)
	changes, err := config.CompareSources(r.sources.configs(), next.Sources)
	if err != nil {
		return nil, config.Changes{}, err
	}
	return next, changes, r.sources.apply(changes)
}

func names(key string, sources []config.Source) slog.Attr {
	all := make([]string, len(sources))
	for i, s := range sources {
		all[i] = s.Name()
	}
	return slog.String(key, strings.Join(all, ","))
}

// rereadSecrets restarts each refused source whose _file secret has changed. The
// new key often reaches the file after the old one was revoked, so the gateway
// calls this for as long as the refusal lasts.
func (r *reloader) rereadSecrets() {
	rereadErrors := map[string]string{}
	for _, source := range r.sources.refused() {
		err := r.rereadSecretsOf(source)
		if err == nil {
			continue
		}
		rereadErrors[source.Name()] = err.Error()
		if r.rereadErrors[source.Name()] != err.Error() {
			r.options.Log.Warn("cannot read a refused secret again", "source", source.Name(), "error", err)
		}
	}
	r.rereadErrors = rereadErrors
}

func (r *reloader) rereadSecretsOf(source config.Source) error {
	next, err := source.RereadSecrets()
	if err != nil || next.Equal(source) {
		return err
	}
	r.options.Secrets.Add(next.Settings.Secrets()...)
	r.options.Log.Info("the file of a refused secret has changed; the source starts again with it", "source", source.Name())
	return r.sources.apply(config.Changes{Changed: []config.Source{next}})
}
