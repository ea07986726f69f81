// Package natstest runs real nats-server processes on loopback, for tests and
// benchmarks. The server is the module's own version, unless
// FEEDGATE_TEST_NATS_SERVER names another binary.
package natstest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/feedgate/feedgate/internal/launch"
)

// Binary returns the server's path, building it on first use.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("FEEDGATE_TEST_NATS_SERVER"); path != "" {
		return path, nil
	}
	out, err := exec.Command("go", "tool", "-n", "nats-server").Output()
	if err != nil {
		return "", fmt.Errorf("build nats-server with `go tool`: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// A Process is one nats-server, which can be stopped and started again.
type Process struct {
	// Process is the present run, or the last one.
	*launch.Process
	Name string
	// Addr is the host and port for clients, and URL the same with nats://.
	Addr, URL string
	// Dir holds the config, the log and JetStream's files.
	Dir string

	// cluster is the config block that joins it to its peers, if it has any.
	cluster string
}

// Launch starts n servers with JetStream under dir; more than one form a
// cluster. config is each one's, as for [Process.Configure].
func Launch(dir string, n int, config string) ([]*Process, error) {
	var routes []string
	for range n {
		routes = append(routes, FreeAddr())
	}
	var servers []*Process
	for i := range n {
		name, addr := fmt.Sprintf("n%d", i+1), FreeAddr()
		p := &Process{Name: name, Addr: addr, URL: "nats://" + addr, Dir: filepath.Join(dir, name)}
		if n > 1 {
			// Clients are not told of other nodes, so they cannot find a way around a test's proxy.
			p.cluster = fmt.Sprintf(`cluster {name: test, no_advertise: true, listen: %q, routes: ["nats://%s"]}`,
				routes[i], strings.Join(routes, `", "nats://`))
		}
		err := p.Configure(config)
		if err == nil {
			err = p.Start()
		}
		if err != nil {
			for _, started := range servers {
				started.Kill()
			}
			return nil, err
		}
		servers = append(servers, p)
	}
	return servers, nil
}

// Configure replaces the test's part of the server's config file, which takes
// effect at the next [Process.Start] or SIGHUP. It may hold any block, such as
// accounts, or `jetstream {max_file_store: 2M, domain: hub}`, but no store_dir.
func (p *Process) Configure(config string) error {
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return err
	}
	// Of two blocks with one name, the server uses the later.
	text := fmt.Sprintf("server_name: %s\nlisten: %q\nlog_file: %q\nstore_dir: %q\njetstream {}\n%s\n%s\n",
		p.Name, p.Addr, filepath.Join(p.Dir, "log"), p.Dir, p.cluster, config)
	return os.WriteFile(filepath.Join(p.Dir, "conf"), []byte(text), 0o600)
}

// Start runs the server, and waits until it takes connections.
func (p *Process) Start() error {
	binary, err := Binary()
	if err != nil {
		return err
	}
	run, err := launch.Start(exec.Command(binary, "-c", filepath.Join(p.Dir, "conf")))
	if err != nil {
		return err
	}
	p.Process = run
	timeout := time.After(launch.Patience)
	for {
		if conn, err := net.Dial("tcp", p.Addr); err == nil {
			return conn.Close()
		}
		select {
		case <-run.Exited():
			return fmt.Errorf("nats-server exited: %s%s", run.Output(), p.Log())
		case <-timeout:
			run.Kill()
			return errors.New("nats-server did not start listening")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Log is what the server has logged, in all its runs.
func (p *Process) Log() string {
	log, _ := os.ReadFile(filepath.Join(p.Dir, "log")) // there is none before the first line
	return string(log)
}

// StreamDir is where the files of a stream in the default account are.
func (p *Process) StreamDir(stream string) string {
	return filepath.Join(p.Dir, "jetstream", "$G", "streams", stream)
}

var takenAddrs sync.Map

// FreeAddr returns a loopback address that nothing listens on. It is below the
// ephemeral ports, so no connection takes it while its server is down.
func FreeAddr() string {
	for {
		addr := fmt.Sprintf("127.0.0.1:%d", 10000+rand.N(22000))
		if _, taken := takenAddrs.LoadOrStore(addr, true); taken {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil && l.Close() == nil {
			return addr
		}
	}
}
