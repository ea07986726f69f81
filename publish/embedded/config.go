package embedded

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/feedgate/feedgate/ingest"
)

// Config is the `embedded` section of the config file.
type Config struct {
	// Listen is a host and a port. Port 0 takes a free one.
	Listen  string `yaml:"listen"`
	DataDir string `yaml:"data_dir" config:"path"`
	// Sync is how often the server syncs to disk: a duration, or "always".
	Sync string `yaml:"sync"`
}

// Defaults.
const (
	DefaultListen  = "127.0.0.1:4222"
	DefaultDataDir = "./feedgate-data"
	DefaultSync    = "1s"
)

// minSync keeps the server from spending its time on syncs.
const minSync = 10 * time.Millisecond

// WithDefaults fills in the keys that are not set.
func (c Config) WithDefaults() Config {
	c.Listen = cmp.Or(c.Listen, DefaultListen)
	c.DataDir = cmp.Or(c.DataDir, DefaultDataDir)
	c.Sync = cmp.Or(c.Sync, DefaultSync)
	return c
}

// Validate returns an [ingest.KeyError] for the first bad setting.
func (c Config) Validate() error {
	if _, _, err := c.hostAndPort(); err != nil {
		return ingest.BadKey("listen", "is %q: write a host and a port, such as %s", c.Listen, DefaultListen)
	}
	if _, err := c.syncInterval(); err != nil {
		return ingest.BadKey("sync", "is %q: write always, or a duration of %s or more, such as %s", c.Sync, minSync, DefaultSync)
	}
	return nil
}

// SyncsAlways reports whether the server syncs before each acknowledgement.
func (c Config) SyncsAlways() bool { return c.Sync == "always" }

// syncInterval is zero, which leaves the server's own default, if it syncs always.
func (c Config) syncInterval() (time.Duration, error) {
	if c.SyncsAlways() {
		return 0, nil
	}
	interval, err := time.ParseDuration(c.WithDefaults().Sync)
	if err == nil && interval < minSync {
		err = fmt.Errorf("%s is under %s", interval, minSync)
	}
	return interval, err
}

// IsLoopback reports whether only this machine can reach the server.
func (c Config) IsLoopback() bool {
	host, _, _ := c.hostAndPort()    // Validate reports a bad address
	addr, _ := netip.ParseAddr(host) // a name is not loopback, unless it is localhost
	return addr.IsLoopback() || host == "localhost"
}

func (c Config) hostAndPort() (string, int, error) {
	host, portText, err := net.SplitHostPort(c.WithDefaults().Listen)
	if err != nil {
		return "", 0, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	return host, int(port), err
}
