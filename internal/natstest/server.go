// Package natstest runs real nats-server processes on loopback, for tests and
// benchmarks. The server is the module's own version, unless
// FEEDGATE_TEST_NATS_SERVER names another binary.
package natstest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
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
	Name string
	// Addr is the host and port for clients, and URL the same with nats://.
	Addr, URL string
	// Dir holds the config, the log and JetStream's files.
	Dir string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Launch starts n servers with JetStream under dir; more than one form a
// cluster. config is added to each one's config file.
func Launch(dir string, n int, config string) ([]*Process, error) {
	var routes []string
	for range n {
		routes = append(routes, FreeAddr())
	}
	var servers []*Process
	for i := range n {
		p := &Process{Name: fmt.Sprintf("n%d", i+1), Addr: FreeAddr()}
		p.URL, p.Dir = "nats://"+p.Addr, filepath.Join(dir, p.Name)
		text := fmt.Sprintf("server_name: %s\nlisten: %q\nlog_file: %q\njetstream { store_dir: %q }\n",
			p.Name, p.Addr, filepath.Join(p.Dir, "log"), p.Dir)
		if n > 1 {
			text += fmt.Sprintf("cluster { name: test, listen: %q, routes: [\"nats://%s\"] }\n",
				routes[i], strings.Join(routes, `", "nats://`))
		}
		err := os.MkdirAll(p.Dir, 0o700)
		if err == nil {
			err = os.WriteFile(filepath.Join(p.Dir, "conf"), []byte(text+config), 0o600)
		}
		if err == nil {
			err = p.Start()
		}
		if err != nil {
			for _, p := range servers {
				p.Kill()
			}
			return nil, err
		}
		servers = append(servers, p)
	}
	return servers, nil
}

// Start runs the server, and waits until it takes connections.
func (p *Process) Start() error {
	binary, err := Binary()
	if err != nil {
		return err
	}
	cmd, exited := exec.Command(binary, "-c", filepath.Join(p.Dir, "conf")), make(chan struct{})
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it is killed on purpose
	}()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for {
		if conn, err := net.Dial("tcp", p.Addr); err == nil {
			return conn.Close()
		}
		select {
		case <-exited:
			log, _ := os.ReadFile(filepath.Join(p.Dir, "log"))
			return fmt.Errorf("nats-server exited: %s%s", &stderr, log)
		case <-ctx.Done():
			p.Kill()
			return errors.New("nats-server did not start listening")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// PID is the running server's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, such as SIGSTOP.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) } // it may have exited

// Kill is kill -9.
func (p *Process) Kill() { p.Signal(os.Kill); <-p.exited }

// Stop shuts the server down cleanly.
func (p *Process) Stop() { p.Signal(syscall.SIGTERM); <-p.exited }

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
