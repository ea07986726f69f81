package ingest

import (
	"crypto/tls"
	"crypto/x509"
	"os"
)

// TLSConfig trusts the system's roots and those in caFile, a source's `ca` key.
func TLSConfig(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return &tls.Config{}, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, BadKey("ca", "%v: give the path of a PEM file", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, BadKey("ca", "read the system's certificates: %v", err)
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, BadKey("ca", "%s holds no certificate: give the path of a PEM file", caFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}
