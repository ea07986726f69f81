package embedded

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"

	"github.com/feedgate/feedgate/ingest"
)

// Config is the `embedded` section of the config file.
type Config struct {
	// Listen is a host and a port. Port 0 takes a free one.
	Listen  string `yaml:"listen"`
	DataDir string `yaml:"data_dir" config:"path"`
}

// Defaults.
const (
	DefaultListen  = "127.0.0.1:4222"
	DefaultDataDir = "./feedgate-data"
)

// WithDefaults fills in the keys that are not set.
func (c Config) WithDefaults() Config {
	c.Listen = cmp.Or(c.Listen, DefaultListen)
	c.DataDir = cmp.Or(c.DataDir, DefaultDataDir)
	return c
}

// Validate returns an [ingest.KeyError] for the first bad setting.
func (c Config) Validate() error {
	if _, _, err := c.hostAndPort(); err != nil {
		return ingest.BadKey("listen", "is %q: write a host and a port, such as %s", c.Listen, DefaultListen)
	}
	return nil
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
