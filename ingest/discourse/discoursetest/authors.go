package discoursetest

import "strconv"

// An author is one of the forum's users, whose ids are 1 to 97.
type author struct {
	id         uint16
	renames    uint8
	anonymised bool
}

func (a author) username() string {
	id := strconv.Itoa(int(a.id))
	switch {
	case a.anonymised:
		return "anon" + id
	case a.renames > 0:
		return "user" + id + "_" + strconv.Itoa(int(a.renames))
	}
	return "user" + id
}

func (a author) name() string {
	if a.anonymised {
		return ""
	}
	return "User " + strconv.Itoa(int(a.id))
}

func (f *Forum) author(id uint16) author {
	a := f.authors[id]
	a.id = id
	return a
}

// RenameUser changes a username, also where posts mention it. No version rises,
// and the bus says nothing.
func (f *Forum) RenameUser(userID int) { f.changeAuthor(userID, func(a *author) { a.renames++ }) }

// Anonymise is like [Forum.RenameUser], and also removes the user's name.
func (f *Forum) Anonymise(userID int) {
	f.changeAuthor(userID, func(a *author) { a.anonymised = true })
}

func (f *Forum) changeAuthor(userID int, do func(*author)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	a := f.author(uint16(userID))
	do(&a)
	f.authors[a.id] = a
	for i := range f.rows {
		r := &f.rows[i]
		if r.author.id == a.id {
			r.author = a
			f.record("author", r)
		}
		if r.mention.id == a.id {
			r.mention = a
			f.record("edit", r)
		}
	}
	f.queueWebhook("user_updated", `{"id":`+strconv.Itoa(userID)+`,"username":"`+a.username()+`"}`)
}
