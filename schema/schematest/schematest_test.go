package schematest_test

import (
	"strings"
	"testing"

	"github.com/feedgate/feedgate/schema/schematest"
)

func TestValidateRefusesEachBreach(t *testing.T) {
	const good = `{"specversion":"1.0","source":"/x/main","id":"7:create","type":"x.tweet.create","subject":"7",` +
		`"datacontenttype":"application/json","data":{"op":"create","first":true,"received_at":"2027-01-02T10:00:00Z","post_id":"9"}}`
	if err := schematest.Validate([]byte(good)); err != nil {
		t.Fatal(err)
	}
	for _, breach := range []struct{ name, from, to, want string }{
		{"cut short", `}}`, `}`, "EOF"},
		{"number for an id", `"9"`, `9`, "want string"},
		{"null", `"9"`, `null`, "want string"},
		{"no subject", `"subject":"7",`, ``, "missing property 'subject'"},
		{"blank subject", `"subject":"7"`, `"subject":" "`, "SDK refuses"},
		{"wildcard type", `x.tweet.create`, `x.tweet.*`, "does not match"},
		{"event under a notice's type", `x.tweet.create`, `x.feedgate.gap`, "missing property 'reason'"},
		{"another kind's source", `/x/main`, `/discourse/main`, "does not match"},
		{"unknown op", `"op":"create"`, `"op":"upsert"`, "must be one of"},
		{"five-digit year", `2027`, `12027`, "date-time"},
	} {
		err := schematest.Validate([]byte(strings.Replace(good, breach.from, breach.to, 1)))
		if err == nil || !strings.Contains(err.Error(), breach.want) {
			t.Errorf("%s: got %v, want an error with %q", breach.name, err, breach.want)
		}
	}
}
