package discourse

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/feedgate/feedgate/ingest"
	sim "github.com/feedgate/feedgate/ingest/discourse/discoursetest"
	"github.com/feedgate/feedgate/schema"
)

const (
	hookSecret = "hook-secret"
	// historySweep is the sweep interval of a history, and so the age that category flags may have.
	historySweep = 30 * time.Second
	// Category 2 has a public child and a restricted one.
	publicChild, restrictedChild = 20, 21
)

// keyKinds are the ways to read a forum.
var keyKinds = []struct {
	name, access string
	opts         sim.Options
}{
	{"no key", "anonymous", sim.Options{}},
	{"global key", "admin key", sim.Options{}},
	{"staff key", "admin key", sim.Options{Staff: true}},
	{"read-only key", "admin key", sim.Options{ReadOnly: true}},
	{"list-only key", "admin key", sim.Options{ListOnly: true}},
	{"user key", "user key", sim.Options{}},
}

// Whatever happens on the forum, and wherever the source crashes, the records add
// up to what the forum shows, hold nothing restricted, and end when the changes do.
func TestRecordsAddUpToTheForum(t *testing.T) {
	t.Parallel()
	for _, kind := range keyKinds {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(t *rapid.T) {
				rapid.SyncTest(t, func(t *rapid.T) { playHistory(t, kind.opts, accesses[kind.access]) })
			})
		})
	}
}

func playHistory(t *rapid.T, opts sim.Options, config Config) {
	opts.Seed = rapid.Uint64().Draw(t, "seed")
	opts.Release = rapid.SampledFrom(sim.Releases()).Draw(t, "release")
	opts.History = rapid.SampledFrom([]int{8, 30, 70, 150}).Draw(t, "history")
	opts.LazyCategories = rapid.Bool().Draw(t, "lazy categories")
	opts.SignalChanges = rapid.Bool().Draw(t, "topic channels")
	if rapid.Bool().Draw(t, "webhooks") {
		opts.WebhookSecret = hookSecret
	}
	// On 3.3, a key that only lists can tell a removal only from a page that is not full.
	onePage := opts.ListOnly && opts.Release == sim.V33
	if onePage {
		opts.History = 8
	}
	config.WebhookSecret = opts.WebhookSecret
	config.RequestsPerMinute = 600
	config.SweepInterval = historySweep
	config.Backfill.On = true
	config.Categories = drawCategories(t)

	h := &history{
		rig: newRig(t, opts, config), dice: t, steps: rand.New(rand.NewPCG(opts.Seed, 1)), release: opts.Release, onePage: onePage,
		publishable: map[string]bool{}, restrictedAt: map[int]time.Time{}, backdated: map[int64]bool{},
	}
	defer h.close()
	h.stream.Keyed = rapid.Bool().Draw(t, "keyed subjects")
	h.SetCategory(sim.Category{ID: publicChild, Parent: 2})
	h.SetCategory(sim.Category{ID: restrictedChild, Parent: 2, Restricted: true})
	h.notePublishable()
	h.start()
	for range rapid.IntRange(10, 40).Draw(t, "steps") {
		h.step()
		h.notePublishable()
		h.deliverWebhooks()
		h.pass(time.Duration(rapid.SampledFrom([]int{0, 0, 100, 3000, 31000}).Draw(t, "ms")) * time.Millisecond)
	}
	for _, id := range h.spoiled {
		h.Spoil(id, sim.Sound)
	}
	h.Add(sim.Draft{Category: 1}) // a wave of removals waits for the next post
	h.notePublishable()
	h.kill() // a stream in memory tells no one that it lost its tail
	h.start()
	h.pass(6 * historySweep)
	h.checkMirror()

	settled := h.stream.Len()
	h.kill()
	h.start()
	h.pass(2 * historySweep)
	if late := h.ids()[settled:]; len(late) > 0 {
		t.Fatalf("a forum that did not change made the records %v", late)
	}
}

func drawCategories(t *rapid.T) Categories {
	return rapid.SampledFrom([]Categories{
		{},
		{Restricted: Restricted{All: true}},
		{Restricted: Restricted{IDs: []int64{sim.RestrictedCategory}}},
		{Exclude: []int64{2}},
		{Include: []int64{1, 2, sim.RestrictedCategory}},
	}).Draw(t, "categories")
}

// A history is a rig on which random things happen.
type history struct {
	*rig
	dice *rapid.T
	// steps chooses what happens, as rapid would favour the first of a list.
	steps   *rand.Rand
	release sim.Release
	onePage bool
	// publishable holds each text that the config has allowed at any time.
	publishable  map[string]bool
	restrictedAt map[int]time.Time
	// backdated tells of each such post whether it was ever out of sight.
	backdated  map[int64]bool
	spoiled    []int64
	lastTarget int64
}

func (h *history) step() {
	id := h.LastID() - rapid.Int64Range(0, h.LastID()-1).Draw(h.dice, "post")
	if h.lastTarget != 0 && rapid.Bool().Draw(h.dice, "same post") {
		id = h.lastTarget // faults hide in one change after another
	}
	h.lastTarget = id
	post, exists := h.Get(id)
	if !exists || post.State == sim.SmallAction {
		h.lastTarget = 0
		return
	}
	category := func() int {
		return rapid.SampledFrom([]int{1, 2, 3, sim.RestrictedCategory, publicChild, restrictedChild}).Draw(h.dice, "category")
	}
	state := func(states ...sim.State) sim.State { return rapid.SampledFrom(states).Draw(h.dice, "state") }
	steps := map[string]func(){
		"post":            func() { h.Add(sim.Draft{Mention: post.UserID, Upload: true}) },
		"post unnoticed":  func() { h.Add(sim.Draft{Silent: true}) },
		"reply":           func() { h.Add(sim.Draft{Topic: post.Topic, ReplyTo: post.Number}) },
		"whisper":         func() { h.Add(sim.Draft{Topic: post.Topic, State: sim.Whisper}) },
		"open a topic":    func() { h.Add(sim.Draft{Category: category()}) },
		"post backdated":  func() { h.backdated[h.Add(sim.Draft{Backdated: true})] = false },
		"post late":       func() { h.Add(sim.Draft{State: sim.Pending}) },
		"burst":           func() { h.add(rapid.IntRange(2, 60).Draw(h.dice, "posts")) },
		"skip ids":        func() { h.Skip(rapid.Int64Range(1, 60).Draw(h.dice, "ids")) },
		"reconfigure":     h.reconfigure,
		"like":            func() { h.Like(id) },
		"edit":            func() { h.Edit(id) },
		"edit quietly":    func() { h.EditQuietly(id) },
		"redact":          func() { h.Redact(id) },
		"purge revisions": func() { h.PurgeRevisions(id) },
		"remove":          func() { h.Set(id, state(sim.Deleted, sim.DeletedByAuthor, sim.Hidden, sim.Whisper)) },
		"recover":         func() { h.Set(id, sim.Normal) },
		"split":           func() { h.Move(id, category()) },
		"merge":           func() { h.noteCopy(id, h.Merge(id, rapid.Int64Range(1, 4).Draw(h.dice, "topic"))) },
		"retime":          func() { h.Retime(id, time.Now()) },
		"accept":          func() { h.Accept(id) },
		"rename topic":    func() { h.RenameTopic(post.Topic) },
		"move topic":      func() { h.MoveTopic(post.Topic, category()) },
		"remove topic":    func() { h.SetTopic(post.Topic, state(sim.Deleted, sim.Unlisted, sim.Private)) },
		"recover topic":   func() { h.SetTopic(post.Topic, sim.Normal) },
		"rename user":     func() { h.RenameUser(post.UserID) },
		"anonymise":       func() { h.Anonymise(post.UserID) },
		"restrict":        h.restrict,
		"open up":         func() { h.SetCategory(sim.Category{ID: 3}) },
		"new category":    h.postInNewCategory,
		"break a post":    func() { h.spoil(id) },
		"fault":           h.fault,
		"crash":           func() { h.stream.CrashAfter(rapid.IntRange(0, 10).Draw(h.dice, "fuse")) },
		"lose the tail":   func() { h.stream.LoseTail(rapid.IntRange(1, 20).Draw(h.dice, "tail")) },
		"kill":            h.restart,
	}
	names := slices.Sorted(maps.Keys(steps))
	name := names[h.steps.IntN(len(names))]
	if h.onePage && (name == "burst" || len(h.above(0)) >= 40) {
		return
	}
	h.dice.Logf("%s: post %d", name, id)
	steps[name]()
}

// noteCopy takes a post's id before and after a merge. A first post is copied under
// a new id, with its old time.
func (h *history) noteCopy(before, after int64) {
	if after != before {
		h.backdated[after] = false
	}
}

func (h *history) restart() {
	h.kill()
	h.start()
}

func (h *history) reconfigure() {
	h.kill()
	h.config.Categories = drawCategories(h.dice)
	h.notePublishable()
	h.start()
}

func (h *history) restrict() {
	h.SetCategory(sim.Category{ID: 3, Restricted: true})
	h.restrictedAt[3] = time.Now()
}

func (h *history) postInNewCategory() {
	id := 100 + int(h.LastID())
	h.SetCategory(sim.Category{ID: id, Restricted: rapid.Bool().Draw(h.dice, "restricted")})
	h.Add(sim.Draft{Category: id})
}

func (h *history) spoil(id int64) {
	h.Spoil(id, sim.Unrenderable)
	h.spoiled = append(h.spoiled, id)
}

func (h *history) fault() {
	faults := []sim.Fault{
		sim.ServerError, sim.Truncate, sim.Downgrade, sim.RevokedKey, sim.LimitJSON,
		sim.BusDown, sim.BusSilent, sim.BusBuffered, sim.CategoriesDown,
	}
	h.Inject(rapid.SampledFrom(faults).Draw(h.dice, "fault"), rapid.SampledFrom([]int{1, 2, 4}).Draw(h.dice, "times"))
}

// deliverWebhooks takes the forum's calls the way that the gateway does. A call
// that finds no owner in a second is lost.
func (r *rig) deliverWebhooks() {
	receiver := &Source{config: r.config}
	for _, call := range r.Webhooks() {
		command, err := receiver.Webhook(call.Header, call.Body)
		if err != nil {
			r.t.Fatalf("%s: %v", call.Event, err)
		}
		if command == (ingest.Command{}) {
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		_, _ = r.stream.Send(ctx, command)
		cancel()
	}
}

// allows is the documented rule, written again.
func (h *history) allows(p sim.Post) bool {
	c, id := h.config.Categories, int64(p.Category)
	covers := func(ids []int64) bool {
		return slices.Contains(ids, id) || slices.Contains(ids, 2) && (id == publicChild || id == restrictedChild)
	}
	asked := c.Restricted.All || slices.Contains(c.Restricted.IDs, id) || slices.Contains(c.Include, id)
	return !covers(c.Exclude) && (len(c.Include) == 0 || covers(c.Include)) && (!p.Restricted || asked)
}

func (h *history) notePublishable() {
	visible := h.above(0)
	for id := range h.backdated {
		if !slices.ContainsFunc(visible, func(p sim.Post) bool { return p.ID == id && h.allows(p) && p.TopicState == sim.Normal }) {
			h.backdated[id] = true
		}
	}
	for _, p := range visible {
		if at, ok := h.restrictedAt[p.Category]; ok && time.Since(at) <= historySweep {
			p.Restricted = false // the source may still have the old flag
		}
		// Without a key nothing is secret, and a filter is checked in the mirror.
		if h.allows(p) || !h.config.credentials().HasKey() {
			h.publishable[p.Raw] = true
		}
	}
}

// A mirrored post is what a subscriber keeps of it.
type mirrored struct {
	Text, Topic, Title, Category, Handle, Name, Upload string
	Number, ReplyTo, Version                           int
	Accepted                                           bool
}

func fromForum(p sim.Post) mirrored {
	return mirrored{
		Text: p.Raw, Topic: fmt.Sprint(p.Topic), Title: p.Title, Category: strconv.Itoa(p.Category), Handle: p.Username, Name: p.Name,
		Upload: p.Upload, Number: p.Number, ReplyTo: p.ReplyTo, Version: p.Version, Accepted: p.Accepted,
	}
}

func fromRecord(d schema.PostData) mirrored {
	m := mirrored{
		Text: d.Text, Topic: d.Topic.ID, Title: d.Topic.Title, Category: d.CategoryID, Handle: d.Author.Handle, Name: d.Author.Name,
		Number: d.PostNumber, ReplyTo: d.ReplyToPostNumber, Version: d.Version, Accepted: *cmp.Or(d.AcceptedAnswer, new(false)),
	}
	for _, media := range d.Media {
		m.Upload += media.URL
	}
	return m
}

// mirror applies the records in order. Each must be news, and have an id of its own.
func (r *rig) mirror() map[string]mirrored {
	mirror, seen := map[string]mirrored{}, map[string]bool{}
	for _, p := range r.posts() {
		old, held := mirror[p.Data.PostID]
		now := fromRecord(p.Data)
		edited := now.Text != old.Text || now.Version != old.Version
		switch {
		case seen[p.ID]:
			r.t.Fatalf("record %s is repeated", p.ID)
		case p.Type == schema.TypePost && held, p.Type == schema.TypePostRestored && held, p.Type == schema.TypePostRemoved && !held,
			held && now == old, held && p.Type == schema.TypePostEdited && !edited, held && p.Type == schema.TypePostUpdated && edited:
			r.t.Fatalf("record %s, a %s, has %+v after %+v\n%v", p.ID, p.Type, now, old, r.ids())
		}
		seen[p.ID] = true
		mirror[p.Data.PostID] = now
		if p.Data.Op == schema.OpDelete {
			delete(mirror, p.Data.PostID)
		}
	}
	return mirror
}

func (h *history) checkMirror() {
	for _, p := range h.posts() {
		if p.Data.Op != schema.OpDelete && !h.publishable[p.Data.Text] {
			h.t.Fatalf("record %s has a text that was never to be published: %+v", p.ID, fromRecord(p.Data))
		}
	}
	for _, record := range h.stream.Records() {
		if bytes.Contains(record.Body, []byte(sim.BookmarkName)) || bytes.Contains(record.Body, []byte("reviewable")) {
			h.t.Fatalf("a record has fields of the key's own user: %s", record.Body)
		}
	}
	mirror := h.mirror()
	for _, p := range h.above(0) {
		id := fmt.Sprint(p.ID)
		if !h.allows(p) {
			continue
		}
		// Release 3.3 lists the posts of an unlisted topic, but one that is on no page is read by id.
		// And once such a post was found to be gone, the sweep does not ask for it again.
		_, held := mirror[id]
		if !held && h.release == sim.V33 && (p.TopicState == sim.Unlisted || h.backdated[p.ID]) {
			continue
		}
		if got, want := mirror[id], fromForum(p); got != want {
			h.t.Fatalf("post %s ends as\n%+v, but the forum shows\n%+v\n%v\n%s", id, got, want, h.ids(), h.logged())
		}
		delete(mirror, id)
	}
	for id := range mirror {
		number, _ := strconv.ParseInt(id, 10, 64)
		p, _ := h.Get(number)
		h.t.Fatalf("post %s is still held, but is %+v\n%v\n%s", id, p, h.ids(), h.logged())
	}
}
