package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
)

// A table collects samples by row and column, and prints their medians.
type table struct {
	rows, columns []string
	samples       map[cell][]float64
}

type cell struct{ row, column string }

// The columns that several measurements have.
const (
	colRate     = "records/s"
	colLateRate = "in the last tenth"
	colCPU      = "µs CPU/record"
	colBroker   = "the broker's"
	colMemory   = "peak MiB"
	colSeconds  = "seconds"
)

func (t *table) add(row, column string, value float64) {
	if t.samples == nil {
		t.samples = map[cell][]float64{}
	}
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	at := cell{row, column}
	t.samples[at] = append(t.samples[at], value)
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func (t *table) print() {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "median (range)\t%s\n", strings.Join(t.columns, "\t"))
	for _, row := range t.rows {
		fmt.Fprint(w, row)
		for _, column := range t.columns {
			if values := t.samples[cell{row, column}]; len(values) > 0 {
				fmt.Fprintf(w, "\t%s (%s-%s)", short(quantile(values, 0.5)), short(slices.Min(values)), short(slices.Max(values)))
			} else {
				fmt.Fprint(w, "\t")
			}
		}
		fmt.Fprintln(w)
	}
	w.Flush()
}

func short(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

// repeat runs a round as often as asked, and prints the table.
func (b *bench) repeat(round func(*table) error) (*table, error) {
	t := &table{}
	for range b.Rounds {
		if err := round(t); err != nil {
			return nil, err
		}
	}
	t.print()
	return t, nil
}

// load times from begin until the stream has n records, and what that cost the
// process that begin returns.
func (r *rig) load(ctx context.Context, t *table, row, stream string, n int, begin func() (*process, time.Duration, error)) error {
	brokerBefore := r.brokerCPU()
	start := time.Now()
	p, cpuBefore, err := begin()
	if err != nil {
		return err
	}
	var profiling errgroup.Group
	if r.Profile != "" && p.http != "" {
		profiling.Go(func() error { time.Sleep(200 * time.Millisecond); return p.profile(ctx, r.Profile) })
	}
	if err := r.await(ctx, stream, n-n/10); err != nil {
		return err
	}
	late := time.Now()
	if err := r.await(ctx, stream, n); err != nil {
		return err
	}
	t.add(row, colRate, float64(n)/time.Since(start).Seconds())
	if took := time.Since(late); took > time.Second { // or the polling would show
		t.add(row, colLateRate, float64(n/10)/took.Seconds())
	}
	cpu, peak, err := p.usage()
	if err != nil {
		return err
	}
	t.add(row, colCPU, float64((cpu-cpuBefore).Microseconds())/float64(n))
	t.add(row, colBroker, float64((r.brokerCPU()-brokerBefore).Microseconds())/float64(n))
	t.add(row, colMemory, peak)
	return profiling.Wait()
}

// A step is one row of seconds. Its prepare, which may be nil, is not timed.
type step struct {
	name         string
	prepare, run func() error
}

func (s step) measure(t *table) error {
	if s.prepare != nil {
		if err := s.prepare(); err != nil {
			return fmt.Errorf("prepare %s: %w", s.name, err)
		}
	}
	start := time.Now()
	if err := s.run(); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	t.add(s.name, colSeconds, time.Since(start).Seconds())
	return nil
}
