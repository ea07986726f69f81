// Package e2e tests the feedgate binary from outside, with real nats-server
// processes, real sockets and the simulators. See docs/reliability.md.
package e2e
