package retryplan

import (
	"strings"
	"testing"

	"github.com/feedgate/feedgate/schema"
)

// parse reads a record of one subject, such as "update1". A rejected one is in brackets.
func parse(word string) (r Record, rejected bool) {
	id := strings.Trim(word, "[]")
	return Record{ID: id, Subject: "e", Op: schema.Op(strings.TrimRight(id, "123"))}, id != word
}

// retry returns what is stored, with a star on a first record.
func retry(stream string) string {
	plan := New()
	for word := range strings.FieldsSeq(stream) {
		if r, rejected := parse(word); rejected {
			plan.Want(r)
		} else {
			plan.FirstPass(r)
		}
	}
	var stored []string
	for word := range strings.FieldsSeq(stream) {
		r, rejected := parse(word)
		if !rejected {
			plan.SecondPass(r)
			continue
		}
		switch store, first := plan.Decide(r); {
		case first:
			stored = append(stored, r.ID+"*")
		case store:
			stored = append(stored, r.ID)
		}
	}
	return strings.Join(stored, " ")
}

func TestLateEventNeverFollowsANewerRecord(t *testing.T) {
	for stream, want := range map[string]string{
		"[create] [update1] [update2] [delete]": "create* update1 update2 delete",
		"[update1] [create]":                    "update1*",
		"[create] [create]":                     "create*",
		"[delete]":                              "delete",
		"create [update1]":                      "update1",
		"create [create]":                       "",
		"update1 [update1]":                     "",
		"[create] update1":                      "",
		"[update1] update2 [update3]":           "update3",
		"[delete] update1":                      "delete",
		"[create] [update1] delete":             "",
		"delete [update1]":                      "",
		// An earlier retry was cut short.
		"[create] [update1] [update2] create update1": "update2",
		// An earlier retry began at a later time.
		"[update1] [update2] update2": "",
	} {
		got := retry(stream)
		if got != want {
			t.Errorf("%s: stored %q, want %q", stream, got, want)
		}
		if again := retry(stream + " " + strings.ReplaceAll(got, "*", "")); again != "" {
			t.Errorf("%s: a second retry stored %q", stream, again)
		}
	}
}
