package main

import "log/slog"

// quietLogger is for a command whose output is not its log.
func (a *app) quietLogger() *slog.Logger {
	if level := a.config.Log.Level; level != slog.LevelInfo {
		return a.logger(level)
	}
	return a.logger(slog.LevelWarn)
}

// logger writes to stderr, and hides every secret that is known when a line is logged.
func (a *app) logger(level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
			attr.Value = slog.StringValue(a.redactor.Replace(attr.Value.String()))
		}
		return attr
	}}
	if a.config.Log.Format == "json" {
		return slog.New(slog.NewJSONHandler(a.console, options))
	}
	return slog.New(slog.NewTextHandler(a.console, options))
}
