package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/internal/ingesttest"
	"github.com/feedgate/feedgate/internal/natstest"
	"github.com/feedgate/feedgate/publish/inspect"
	"github.com/feedgate/feedgate/publish/internal/conn"
	"github.com/feedgate/feedgate/publish/internal/erasure"
	"github.com/feedgate/feedgate/schema"
)

var (
	feedA  = ingest.Origin{Kind: schema.KindX, Name: "a"}
	forumA = ingest.Origin{Kind: schema.KindDiscourse, Name: "a"}
)

// postBy makes a record whose text says who wrote it.
func postBy(origin ingest.Origin, post int, author, key string, padding int) ingest.Record {
	id := strconv.Itoa(post)
	envelope := schema.Envelope{Source: origin.String(), ID: id, Type: "x.tweet.create", Subject: id}
	common := schema.Common{
		Op: schema.OpCreate, Position: id, PostID: id, Author: schema.Account{ID: author},
		Text: "words-of-" + author + strings.Repeat(" ", padding), Original: []byte(`{}`),
	}
	var record schema.Record = &schema.XEvent{Envelope: envelope, Data: schema.XData{Common: common, Target: schema.Account{ID: key}}}
	if origin.Kind == schema.KindDiscourse {
		envelope.Type = schema.TypePost
		record = &schema.Post{Envelope: envelope, Data: schema.PostData{Common: common, CategoryID: key}}
	}
	return ingest.Record{Type: envelope.Type, ID: id, Key: key, PostID: id, AuthorID: author, Body: record.AppendJSON(nil)}
}

// rejectedBy makes a rejected record with input of about this size.
func rejectedBy(origin ingest.Origin, limits ingest.Limits, post int, author string, size int) ingest.Record {
	input := fmt.Appendf(nil, `{"id":%d,"user_id":%s,"raw":"%s words-of-%[2]s"`, post, author, strings.Repeat("-", size))
	return origin.Rejected(fmt.Sprint("rejected:", post), schema.RejectedData{Reason: schema.RejectInvalidJSON, Bytes: input}, limits)
}

// writeAs runs one session of a source that keeps no state.
func writeAs(t failer, b *Broker, origin ingest.Origin, write func(ingest.Log)) {
	t.Helper()
	st := b.Store(ingesttest.Monitor(origin))
	defer st.Release()
	must(t, st.Session(t.Context(), func(_ context.Context, log ingest.Log) error {
		must(t, log.Recover(ignoredState{}))
		write(log)
		return nil
	}))
}

func appendAndSave(t failer, log ingest.Log, records ...ingest.Record) {
	t.Helper()
	must(t, log.Append(records, nil))
	must(t, log.Save(ingest.Checkpoint{Position: records[len(records)-1].ID, State: []byte("1")}))
}

func findErasure(t failer, b *Broker, origin ingest.Origin, target EraseTarget, progress func(EraseProgress)) *Erasure {
	t.Helper()
	e, err := b.FindErasure(t.Context(), ingesttest.Monitor(origin), target, progress)
	must(t, err)
	return e
}

func eraseAuthor(t failer, b *Broker, origin ingest.Origin, author string) EraseCounts {
	t.Helper()
	e := findErasure(t, b, origin, EraseTarget{AuthorID: author}, func(EraseProgress) {})
	must(t, e.Run(t.Context()))
	return e.Counts()
}

// wantIDs compares the ids of the records that a subject selects, with "gap" for a gap.
func wantIDs(t *testing.T, b *Broker, subject string, want ...string) {
	t.Helper()
	var got []string
	must(t, b.Inspect().Read(t.Context(), inspect.Query{Subject: subject}, func(m inspect.Message) error {
		id := strings.TrimPrefix(m.ID, m.Source()+"/")
		if strings.HasPrefix(id, "gap:") {
			id = "gap"
		}
		got = append(got, id)
		return nil
	}))
	if !slices.Equal(got, want) {
		t.Fatalf("%s has %q, want %q", subject, got, want)
	}
}

// filesWith lists the files under dir that hold the text, and counts the compressed ones among them.
func filesWith(t *testing.T, dir string, text []byte) (files []string, compressed int) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var block server.CompressionInfo
		header, err := block.UnmarshalMetadata(data)
		if header > 0 {
			data, err = block.Algorithm.Decompress(data[header:])
		}
		if bytes.Contains(data, text) {
			files = append(files, path)
			compressed += min(header, 1)
		}
		return err
	}))
	return files, compressed
}

func TestErasedTextIsInNoFile(t *testing.T) {
	t.Parallel()
	for _, origin := range []ingest.Origin{feedA, forumA} {
		t.Run(string(origin.Kind), func(t *testing.T) {
			t.Parallel()
			s := natstest.Start(t)
			b := open(t, Config{URL: s.URL})
			var small ingest.Record
			writeAs(t, b, origin, func(log ingest.Log) {
				small = rejectedBy(origin, log.Limits(), 201, "7", 10)
				large := rejectedBy(origin, log.Limits(), 202, "7", 1<<20)
				appendAndSave(t, log, postBy(origin, 100, "7", "", 0), small, large, rejectedBy(origin, log.Limits(), 203, "8", 1<<20))
				large.ID = "the same input again"
				appendAndSave(t, log, large)
				for post := 101; post < 115; post++ { // more than one block
					appendAndSave(t, log, postBy(origin, post, strconv.Itoa(7+post%7), "", 700<<10))
				}
				appendAndSave(t, log, postBy(origin, 115, "7", "", 0))
			})
			_, err := s.JS.Publish(t.Context(), "$O.feedgate_rejected.C.cutshort", []byte(`{"id":204,"user_id":7,"raw":"words-of-7`))
			must(t, err)

			dir := filepath.Dir(s.StreamDir("X"))
			erased := []byte("words-of-7")
			wantCompressed := origin == forumA && connOf(t, b).ServerAtLeast(conn.ErasesCompressedSince)
			natstest.Eventually(t, "the files hold the text", func() bool {
				entries, _ := filepath.Glob(filepath.Join(s.StreamDir(origin.Kind.Stream()), "msgs", "*.tmp"))
				if len(entries) > 0 {
					return false // a block is being compressed
				}
				files, compressed := filesWith(t, dir, erased)
				return len(files) >= 3 && (compressed > 0 || !wantCompressed)
			})

			got := eraseAuthor(t, b, origin, "7")
			if want := (EraseCounts{Posts: 4, Records: 4, Rejected: 3, Objects: 2, Notices: 4}); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
			s.Stop()
			for _, text := range [][]byte{erased, small.Body} {
				if files, _ := filesWith(t, dir, text); len(files) > 0 {
					t.Errorf("%s is still in %v", text, files)
				}
			}

			must(t, s.Start())
			b = open(t, Config{URL: s.URL})
			wantIDs(t, b, origin.Kind.Subjects(), "rejected:203", "101", "102", "103", "104", "106", "107", "108", "109", "110", "111",
				"113", "114", "100:erase", "105:erase", "112:erase", "115:erase")
			other := rejectedBy(origin, ingest.Limits{}, 203, "8", 1<<20).Attachment
			if kept, err := b.Inspect().Attachment(t.Context(), other.Name); err != nil || !bytes.Equal(kept, other.Bytes) {
				t.Errorf("another author's input has %d bytes: %v", len(kept), err)
			}
			if again := eraseAuthor(t, b, origin, "7"); again != (EraseCounts{}) {
				t.Errorf("a second erasure found %+v", again)
			}
		})
	}
}

func TestAnErasureOutlastsTheCheckpoint(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	writeAs(t, b, feedA, func(log ingest.Log) {
		appendAndSave(t, log, postBy(feedA, 1, "8", "", 0), postBy(feedA, 2, "7", "", 0))
	})
	e := findErasure(t, b, feedA, EraseTarget{AuthorID: "7"}, func(EraseProgress) {})

	writeAs(t, b, feedA, func(log ingest.Log) {
		appendAndSave(t, log, postBy(feedA, 3, "7", "", 0)) // while the person reads the question
		must(t, e.Run(t.Context()))
		var later []ingest.Record
		for post := 100; post < 1300; post++ { // more than one page of the list
			later = append(later, postBy(feedA, post, "7", "", 0))
		}
		appendAndSave(t, log, append(later, postBy(feedA, 4, "8", "", 0))...)
	})
	must(t, b.Reset(t.Context(), monitor("a")))
	writeAs(t, open(t, Config{URL: s.URL}), feedA, func(log ingest.Log) {
		if erased := log.Limits().Erased; !erased(postBy(feedA, 100, "7", "", 0)) || erased(postBy(feedA, 5, "7", "", 0)) {
			t.Error("want post 100 known as dropped, and post 5 not yet")
		}
		appendAndSave(t, log, postBy(feedA, 2, "", "", 0), postBy(feedA, 100, "", "", 0), postBy(feedA, 1299, "", "", 0),
			postBy(feedA, 5, "7", "", 0), rejectedBy(feedA, log.Limits(), 6, "7", 1<<20), postBy(feedA, 9, "8", "", 0))
	})
	feedB := ingest.Origin{Kind: schema.KindX, Name: "b"}
	writeAs(t, b, feedB, func(log ingest.Log) { appendAndSave(t, log, postBy(feedB, 10, "7", "", 0)) })

	wantIDs(t, b, "x.>", "1", "2:erase", "3:erase", "4", "9", "10")
	if _, err := s.JS.ObjectStore(t.Context(), "feedgate_rejected"); !errors.Is(err, jetstream.ErrBucketNotFound) {
		t.Errorf("the erased author's input reached the object store: %v", err)
	}
}

// Nothing saves a checkpoint here after the erasure began, as if the owner was killed.
func TestAnErasedRecordUnderACheckpointIsNoLoss(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	writeAs(t, b, feedA, func(log ingest.Log) {
		appendAndSave(t, log, postBy(feedA, 1, "8", "", 0), postBy(feedA, 2, "7", "", 0)) // the fallback
		appendAndSave(t, log, postBy(feedA, 3, "8", "", 0), postBy(feedA, 4, "7", "", 0), postBy(feedA, 5, "7", "", 0))
	})
	for _, stage := range []erasure.Stage{erasure.Notifying, erasure.Deleting} {
		ctx, interrupt := context.WithCancel(t.Context())
		err := findErasure(t, b, feedA, EraseTarget{AuthorID: "7"}, func(at EraseProgress) {
			if at.Stage == stage {
				interrupt()
			}
		}).Run(ctx)
		interrupt()
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("the erasure was not interrupted while %s: %v", stage, err)
		}
		writeAs(t, b, feedA, func(ingest.Log) {})
	}
	if got, want := eraseAuthor(t, b, feedA, "7"), (EraseCounts{Posts: 2, Records: 2}); got != want {
		t.Errorf("the rest was %+v, want %+v", got, want)
	}
	writeAs(t, b, feedA, func(ingest.Log) {})
	after := []string{"1", "3", "2:erase", "4:erase", "5:erase"}
	wantIDs(t, b, "x.>", after...)

	restore := backUp(t, s, b)
	writeAs(t, b, feedA, func(log ingest.Log) { appendAndSave(t, log, postBy(feedA, 6, "8", "", 0)) })
	restore()
	writeAs(t, b, feedA, func(ingest.Log) {})
	wantIDs(t, b, "x.>", after...)
	sources, err := b.Inspect().Sources(t.Context())
	if err != nil || sources[0].Position != "2" {
		t.Errorf("got %+v, %v, want the fallback's position", sources, err)
	}
}

func TestAStepThatIsSentTwiceStoresItsNoticesOnce(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	m := monitor("a")
	step := erasure.Step{Notices: []erasure.Notice{{PostID: "1"}}}
	must(t, b.instructOwner(t.Context(), m, step))
	step.Notices = append(step.Notices, erasure.Notice{PostID: "2"})
	writeAs(t, b, feedA, func(log ingest.Log) {
		due, err := step.Due(t.Context(), log.(*sourceLog).stream, feedA) // the duplicate window would hide a repeat
		if err != nil || len(due) != 1 {
			t.Errorf("%d notices are due, want 1: %v", len(due), err)
		}
		must(t, b.instructOwner(t.Context(), m, step))
	})
	wantIDs(t, b, "x.>", "1:erase", "2:erase")
}

func TestAnErasureThatCannotDeleteChangesNothing(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	b := open(t, Config{URL: s.URL})
	writeAs(t, b, feedA, func(log ingest.Log) { appendAndSave(t, log, postBy(feedA, 1, "7", "", 0)) })
	config := streamX(t, s.JS).CachedInfo().Config
	want := "deny_delete"
	if connOf(t, b).ServerAtLeast(conn.ErasesCompressedSince) {
		config.DenyDelete = true
	} else {
		config.Compression = jetstream.S2Compression
		want = "upgrade every server"
	}
	_, err := s.JS.UpdateStream(t.Context(), config)
	must(t, err)
	wantError(t, findErasure(t, b, feedA, EraseTarget{PostID: "1"}, func(EraseProgress) {}).Run(t.Context()), want)
	writeAs(t, b, feedA, func(log ingest.Log) { appendAndSave(t, log, postBy(feedA, 2, "7", "", 0)) })
	wantIDs(t, b, "x.>", "1", "2")
}

// BenchmarkFindErasure searches a million records of 1 kB for an author who wrote one in 500.
func BenchmarkFindErasure(b *testing.B) {
	const records, batch, authors = 1_000_000, 2000, 500
	broker := open(b, Config{URL: natstest.Start(b).URL})
	writeAs(b, broker, feedA, func(log ingest.Log) {
		for first := 0; first < records; first += batch {
			var posts []ingest.Record
			for post := first; post < first+batch; post++ {
				posts = append(posts, postBy(feedA, post, strconv.Itoa(post%authors), "", 750))
			}
			appendAndSave(b, log, posts...)
		}
	})
	for b.Loop() {
		if got := findErasure(b, broker, feedA, EraseTarget{AuthorID: "7"}, func(EraseProgress) {}).Counts(); got.Records != records/authors {
			b.Fatalf("found %+v", got)
		}
	}
}

func TestAUserWhoMayNotDeleteChangesNothing(t *testing.T) {
	t.Parallel()
	s := startWithShippedUsers(t, "publish: [", "")
	b := open(t, Config{URL: s.URL, User: "feedgate", Password: "secret"})
	writeAs(t, b, feedA, func(log ingest.Log) { appendAndSave(t, log, postBy(feedA, 1, "7", "", 0)) })
	e := findErasure(t, b, feedA, EraseTarget{AuthorID: "7"}, func(EraseProgress) {})
	wantError(t, e.Run(t.Context()), "such as admin", "MSG.DELETE.X")
	writeAs(t, b, feedA, func(log ingest.Log) { appendAndSave(t, log, postBy(feedA, 2, "7", "", 0)) })
	wantIDs(t, b, "x.>", "1", "2")
}

func TestErasingNeedsOnlyTheRightsInTheManual(t *testing.T) {
	t.Parallel()
	rights := strings.Fields(fromManual(t, "erasing.md", "$JS.API"))
	s := startWithShippedUsers(t, "publish: [", `"`+strings.Join(rights, `", "`)+`"`)
	b := open(t, Config{URL: s.URL, User: "feedgate", Password: "secret"})
	for _, origin := range []ingest.Origin{feedA, {Kind: schema.KindDiscourse, Name: "b"}} {
		writeAs(t, b, origin, func(log ingest.Log) {
			appendAndSave(t, log, postBy(origin, 1, "7", "", 0), rejectedBy(origin, log.Limits(), 2, "7", 8<<20))
		})
		if got, want := eraseAuthor(t, b, origin, "7"), (EraseCounts{Posts: 1, Records: 1, Rejected: 1, Objects: 1, Notices: 1}); got != want {
			t.Errorf("%s: got %+v, want %+v", origin, got, want)
		}
	}
	if strings.Contains(s.Log(), "Violation") {
		t.Errorf("NATS refused something:\n%s", s.Log())
	}
}
