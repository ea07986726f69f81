package x

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/feedgate/feedgate/ingest"
	"github.com/feedgate/feedgate/ingest/x/internal/decode"
	"github.com/feedgate/feedgate/ingest/x/internal/resume"
	"github.com/feedgate/feedgate/ingest/x/internal/transport"
)

const (
	diagnoseTimeout = 5 * time.Second
	sampleTime      = 3 * time.Second
	sampleFrames    = 50
)

var errEnough = errors.New("enough frames")

// Diagnose tries the handshake, and holds the field map against a few seconds of live frames.
func (s *Source) Diagnose(ctx context.Context) []ingest.Finding {
	ctx, cancel := context.WithTimeout(ctx, diagnoseTimeout)
	defer cancel()
	conn, err := s.dial(ctx, resume.Dial{})
	if err != nil {
		return []ingest.Finding{dialFinding(err)}
	}
	defer conn.Close()

	handshake := ingest.Finding{Check: "handshake", Level: ingest.OK, Detail: "connected to " + s.dialer.Host()}
	if skew := conn.Skew.Round(time.Second); skew.Abs() > 5*time.Second {
		handshake.Detail += fmt.Sprintf("; its clock differs from ours by %s", skew)
	}
	return []ingest.Finding{handshake, s.checkFields(ctx, conn)}
}

func dialFinding(err error) ingest.Finding {
	f := ingest.Finding{Check: "handshake", Level: ingest.Fail, Detail: err.Error(), Hint: "check url, the network, and ca for a private certificate"}
	if refusal, ok := errors.AsType[*transport.Refusal](err); ok {
		f.Detail, f.Hint = refusal.Cause(), refusal.Hint()
		if refusal.Status == http.StatusTooManyRequests { // a running gateway has the key's socket
			f.Level = ingest.Warn
		}
	}
	return f
}

func (s *Source) checkFields(ctx context.Context, conn *transport.Conn) ingest.Finding {
	ctx, cancel := context.WithTimeout(ctx, sampleTime)
	defer cancel()
	survey := decode.NewSurvey(s.newDecoder(transport.MaxFrame))
	survey.NoCursor = s.resume.NoCursor
	err := conn.Each(ctx, func(f transport.Frame) error {
		survey.Add(decodable(f))
		if survey.Frames >= sampleFrames {
			return errEnough
		}
		return nil
	})

	required, usual := survey.MissingRequired(), survey.MissingUsual()
	f := ingest.Finding{
		Check: "field map", Level: ingest.Warn,
		Detail: fmt.Sprintf("%d of %d frames are events", survey.Events, survey.Frames),
		Hint:   "run `feedgate capture " + s.config.Name + "` to see the frames, and set `fields` to match",
	}
	switch {
	case survey.Frames == 0 && survey.ErrorReport != "":
		f.Level = ingest.Fail
		f.Detail = fmt.Sprintf("the feed reports an error: %.200q", survey.ErrorReport)
		f.Hint = "check the token and the plan with the provider"
	case survey.Frames == 0 && err != nil:
		f.Detail = err.Error()
		f.Hint = "check the token; a key may also have only one socket, so stop the gateway and try again"
	case survey.Frames == 0:
		f.Detail = fmt.Sprintf("no event came in %s, so the map is untried", sampleTime)
		f.Hint = "when the feed is busier, " + f.Hint
	case required != "":
		f.Level = ingest.Fail
		f.Detail += "; nothing is at " + required
	case survey.Events == 0:
		f.Level = ingest.Fail
	case usual != "":
		f.Detail += "; nothing is at " + usual
	case survey.Events == survey.Frames:
		f.Level = ingest.OK
		f.Hint = ""
	}
	return f
}
