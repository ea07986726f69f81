package ingest

import (
	"fmt"

	"github.com/feedgate/feedgate/schema"
)

// A Kind is one type of source, such as a forum or a feed. Its package exports
// it, and the gateway's config has the one list of them.
type Kind struct {
	// Name is also the kind's key in the config file.
	Name schema.Kind
	// NewConfig returns a pointer to a config struct with the basics filled in.
	NewConfig func(Basics) Config
	// NewSource takes a config from NewConfig. It uses no network.
	NewSource func(Config, *Monitor) (Source, error)
}

// Basics are the settings that every kind of source has.
type Basics struct {
	Name, URL string
	// UserAgent is what the source calls itself upstream.
	UserAgent string
}

// A Config holds one source's settings. The config loader fills the struct's
// fields by their `yaml` tags. A `config` tag says how to read a value:
//
//	secret        never empty and never quoted in an error; KEY_file reads it from a file
//	url           a secret that may be written empty, since a URL can hold a credential
//	path          relative to the config file's directory
//	file          a path to a file that must exist
//	certificates  a file that must hold PEM certificates
//	size          bytes, also written as 500MB or 20GiB
//	list          in a struct that reads a single value with UnmarshalText: the field that takes a list instead
//
// A pointer field stays nil if its key is not set.
type Config interface {
	// SourceName is the source's name.
	SourceName() string
	// Validate returns a [KeyError] for the first bad setting.
	Validate() error
	// Secrets lists the values that must never be shown.
	Secrets() []string
}

// A KeyError is a bad setting. The config loader adds the file and the line.
type KeyError struct {
	// Key is the dotted path below the struct that was validated.
	Key string
	// Problem names the cause and what to do, and quotes no secret.
	Problem string
}

// BadKey makes a [KeyError].
func BadKey(key, format string, args ...any) error {
	return &KeyError{Key: key, Problem: fmt.Sprintf(format, args...)}
}

func (e *KeyError) Error() string { return e.Key + ": " + e.Problem }
