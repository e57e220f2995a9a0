package config

import (
	"log/slog"

	"tailrace/internal/setting"
)

// LogSettings say what is logged, and how.
type LogSettings struct {
	Level  LogLevel  `env:"LOG_LEVEL" envDefault:"info" help:"The least severe messages that are logged. With debug, run and apply also log their settings, without secrets."`
	Format LogFormat `env:"LOG_FORMAT" envDefault:"auto" help:"How log lines are written to standard error. With auto they are text on a terminal, and JSON elsewhere."`
}

// LogLevel is a slog.Leveler.
type LogLevel string

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *LogLevel) UnmarshalText(text []byte) error {
	if setting.Choose(l, text, "warning") == nil {
		text = []byte("warn")
	}
	return setting.Choose(l, text, "debug", "info", "warn", "error")
}

// Level implements slog.Leveler. The zero LogLevel is info.
func (l LogLevel) Level() (level slog.Level) {
	_ = level.UnmarshalText([]byte(l))
	return level
}

// LogFormat is how a log line is written.
type LogFormat string

// The values of LogFormat.
const (
	LogAuto LogFormat = "auto"
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *LogFormat) UnmarshalText(text []byte) error {
	return setting.Choose(f, text, LogAuto, LogText, LogJSON)
}
