package discourse

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"
)

// A statusError is a reply other than 200.
type statusError struct {
	status int
	// errorType is Discourse's word for the cause, if Discourse gave the reply.
	errorType string
	advice    string
}

func (e *statusError) Error() string { return fmt.Sprintf("status %d: %s", e.status, e.advice) }

// unreachable adds the mend to the error of a request that got no sound reply.
func (c *client) unreachable(err error) error {
	if errors.Is(err, errNotDiscourse) {
		return err
	}
	mend := "check the url, and that the forum can be reached from here"
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		mend = "check the url, or name the forum's certificate authority with `ca`"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Source != nil {
		err = op.Err // our own port would make each repeat look like news
	}
	return fmt.Errorf("%s: %s", c.redactor.Replace(err.Error()), mend)
}

// advice names the likely cause of a status, and the mend.
func (c *client) advice(resp *http.Response, errorType string, wait time.Duration) string {
	const needsLogin = "the forum requires a login: set api_key and api_username, or user_api_key"
	status := resp.StatusCode
	to, err := resp.Location()
	switch redirect := status/100 == 3 && err == nil; {
	case redirect && (strings.HasSuffix(to.Path, "/login") || strings.HasSuffix(to.Path, "/session/sso")):
		return needsLogin
	case redirect:
		path, _, _ := strings.Cut(to.EscapedPath(), "/posts")
		return fmt.Sprintf("the forum redirects to %.200q, and redirects are not followed: if that is the forum, make it the url",
			c.redactor.Replace(to.Scheme+"://"+to.Host+path))
	case status == http.StatusTooManyRequests:
		return fmt.Sprintf("the forum's rate limit asks for a pause of %v: if this recurs, lower requests_per_minute", wait.Round(time.Second))
	case status == http.StatusForbidden && errorType != "" && !c.config.keyed():
		return needsLogin
	case status == http.StatusForbidden && errorType != "":
		return "the forum refuses the key: check that it is not revoked, that api_username is its user, and that its scope allows reading"
	case status == http.StatusForbidden || status == http.StatusUnauthorized:
		return "the forum or a firewall before it blocks this client: ask the forum's staff for access"
	case status == http.StatusNotFound:
		return "no Discourse forum is at this address: check the url and its subfolder"
	}
	return "the forum is not answering properly: if this lasts, check the url, or tell the forum's staff"
}
