// Package resume decides where to dial a feed from, when to dial again, and
// when events are missing. It has no clock, socket or goroutine: the caller
// tells a [Machine] what happened, and carries out the actions that it returns.
//
// # The problem
//
// Given a cursor, the provider replays the frames after it and then sends live
// ones. A replay has a limit. If the backlog is longer, the provider may send its
// oldest frames or its newest, and it marks neither the cut nor the replay's end.
// Positions (sids) are opaque, so they cannot be compared or counted.
//
// # The two checks
//
// The start of a replay is checked by overlap. The machine dials from the frame
// before its position, so the frame at the position, the overlap frame, should
// come again. If new frames come without it, some are missing: that is a gap.
//
// The end of a replay is checked by counting. Once a connection has brought as
// many frames as the limit, the next could follow a silent jump to live. So the
// machine dials again, unless it has proof that the replay was already over.
//
// Repeats can use up the limit too. The machine then dials once more, from the
// position itself. If they fill that replay as well, the backlog is out of reach.
//
// # Gaps
//
//   - replay_limit: the overlap frame did not come, an unverified replay was
//     full, or repeats left no room.
//   - expired: the overlap frame did not come, after an outage longer than the retention.
//   - log_reset: another event is at the position.
//   - cursor_refused: only dials without the cursor work.
//   - no_position: there was no cursor to dial with, and no backfill covers the
//     outage, or a crash cut short the batch that followed a gap.
//
// # Saving
//
// Recovery rebuilds the memory from records, so the machine asks for a save only
// of what no record holds. The caller also saves at intervals, after each failed
// connection, and at shutdown.
//
// # Where to look
//
// The table of transitions in machine_test.go shows each state by example.
// machine.go plans each dial, overlap.go checks the start of a replay, and
// connection.go sorts the frames after it. memory.go is what survives a crash.
// The other files each hold one judgement.
package resume
