package stream

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"github.com/feedtune/feedtune/internal/task/serve"
)

func textOf(id int) string {
	return fmt.Sprint(id, " ", strings.Repeat(string(rune('a'+id%26)), id*37%300))
}

var kinds = []string{"tar", "tar.gz", "tar.zst", "jsonl", "jsonl.gz", "jsonl.zst", "parquet"}

// shardOf holds the samples from first to before end, each with its textOf in the field "txt".
func shardOf(kind string, first, end int) []byte {
	type row struct {
		Text string `parquet:"txt"`
	}
	var data bytes.Buffer
	var members []string
	var rows []row
	for id := first; id < end; id++ {
		members, rows = append(members, fmt.Sprint(id, ".txt"), textOf(id), fmt.Sprint(id, ".cls"), "1"),
			append(rows, row{textOf(id)})
		fmt.Fprintf(&data, "{\"txt\": %q}\n", textOf(id))
	}
	container, compression, _ := strings.Cut(kind, ".")
	plain := data.Bytes()
	var packed bytes.Buffer
	switch container {
	case "tar":
		plain = shard(members...)
	case "parquet":
		_ = parquet.Write(&packed, rows, parquet.MaxRowsPerRowGroup(7))
		return packed.Bytes()
	}
	switch compression {
	case "gz":
		zipper := gzip.NewWriter(&packed)
		_, _ = zipper.Write(plain)
		_ = zipper.Close()
		return packed.Bytes()
	case "zst":
		return zstd.EncodeTo(nil, plain)
	}
	return plain
}

// An origin is a server in memory, with the habits and faults of real ones.
type origin struct {
	files map[string][]byte
	// habit is "ranges", "ranges as 200", "no ranges", "no length" or "no versions".
	habit     string
	faultRate float64

	mu              sync.Mutex
	random          *rand.Rand
	requests, bytes int
	// changeAt is the request from which every "a" is a "b".
	changeAt int
	began    []time.Time
}

var habits = []string{"ranges", "ranges as 200", "no ranges", "no length", "no versions"}

func (o *origin) RoundTrip(request *http.Request) (*http.Response, error) {
	o.mu.Lock()
	o.requests++
	o.began = append(o.began, time.Now())
	content, found := o.files[request.URL.Path[1:]]
	fault, cut, version := -1, 0.0, `"old"`
	if o.faultRate > 0 && o.random.Float64() < o.faultRate {
		fault, cut = o.random.IntN(6), o.random.Float64()
	}
	if o.changeAt > 0 && o.requests >= o.changeAt {
		content, version = bytes.ReplaceAll(content, []byte("aaa"), []byte("bbb")), `"new"`
	}
	o.mu.Unlock()

	reply, asked := httptest.NewRecorder(), request.Clone(request.Context())
	if o.habit == "no ranges" || o.habit == "no length" {
		asked.Header.Del("Range")
	} else if o.habit != "no versions" {
		reply.Header().Set("ETag", version)
	}
	switch {
	case !found:
		reply.WriteHeader(http.StatusNotFound)
	case fault == 0:
		return nil, errors.New("connection reset by peer")
	case fault == 1:
		<-request.Context().Done()
		return nil, request.Context().Err()
	case fault == 2:
		reply.WriteHeader(http.StatusBadGateway)
	case fault == 3:
		reply.Header().Set("Retry-After", "9")
		reply.WriteHeader(http.StatusTooManyRequests)
	default:
		http.ServeContent(reply, asked, "", time.Time{}, bytes.NewReader(content))
	}
	response := reply.Result()
	response.Request = request
	if o.habit == "ranges as 200" && response.StatusCode == http.StatusPartialContent {
		response.StatusCode = http.StatusOK
	}
	if o.habit == "no length" {
		response.ContentLength = -1
	}
	body := &faultyBody{origin: o, ctx: request.Context(), left: reply.Body.Bytes(), end: io.EOF, stalls: fault == 5}
	if fault >= 4 {
		body.left, body.end = body.left[:int(cut*float64(len(body.left)))], io.ErrUnexpectedEOF
	}
	response.Body = body
	return response, nil
}

type faultyBody struct {
	*origin
	ctx    context.Context
	left   []byte
	end    error
	stalls bool
}

func (b *faultyBody) Close() error { return nil }

func (b *faultyBody) Read(p []byte) (int, error) {
	if len(b.left) == 0 && b.stalls {
		<-b.ctx.Done()
	}
	if len(b.left) == 0 {
		return 0, b.end
	}
	n := copy(p, b.left)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.left, b.bytes = b.left[n:], b.bytes+n
	return n, nil
}

func (o *origin) open() (*Dataset, error) {
	var sources []string
	for _, name := range slices.Sorted(maps.Keys(o.files)) {
		sources = append(sources, "http://origin.invalid/"+name)
	}
	faultRate := o.faultRate
	defer func() { o.faultRate, o.requests, o.bytes = faultRate, 0, 0 }()
	o.faultRate = 0
	return Opener{Transport: o, Retries: 40}.Open(context.Background(), sources...)
}

// texts reads up to most batches, and returns the position after them.
func texts(dataset *Dataset, options Options, most int) (all []string, position Position, err error) {
	for batch, err := range dataset.Batches(context.Background(), options) {
		if err != nil {
			return all, position, err
		}
		for _, sample := range batch {
			all = append(all, string(sample.Fields["txt"]))
		}
		if position, most = batch.Position(), most-1; most == 0 {
			break
		}
	}
	return all, position, nil
}

func drawSpeed(t *rapid.T, options Options) Options {
	options.Workers, options.Prefetch =
		rapid.IntRange(0, 6).Draw(t, "workers"), rapid.IntRange(1, 3).Draw(t, "prefetch")
	options.BatchSize, options.BufferSize =
		rapid.IntRange(1, 12).Draw(t, "batch"), rapid.IntRange(200, 20000).Draw(t, "buffer")
	return options
}

func TestUnderFaultsEverySampleArrivesOnceInTheSeedsOrderAndAResumeGoesOnExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			files, total := map[string][]byte{}, 0
			for i, length := range rapid.SliceOfN(rapid.IntRange(0, 25), 1, 5).Draw(t, "lengths") {
				kind := rapid.SampledFrom(kinds).Draw(t, "kind")
				files[fmt.Sprint(i, ".", kind)], total = shardOf(kind, total, total+length), total+length
			}
			calm, _ := (&origin{files: files, habit: "ranges"}).open()
			stormy, err := (&origin{
				files: files, habit: rapid.SampledFrom(habits).Draw(t, "habit"), faultRate: 0.3,
				random: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "faults"), 0)),
			}).open()
			if err != nil {
				t.Fatal(err)
			}
			pass := Options{
				Seed: rapid.Uint64().Draw(t, "seed"), ShuffleBuffer: rapid.IntRange(0, 30).Draw(t, "shuffle"),
				WorldSize: rapid.IntRange(1, 4).Draw(t, "ranks"),
			}
			var everyones, wanted []string
			for pass.Rank = range pass.WorldSize {
				expected, _, _ := texts(calm, pass, -1)
				var got []string
				for options := pass; ; { // it is interrupted again and again
					more, position, err := texts(stormy, drawSpeed(t, options), rapid.IntRange(1, 6).Draw(t, "batches"))
					if got = append(got, more...); err != nil || len(more) > 0 && position.Count != int64(len(got)) {
						t.Fatalf("after %d samples, at %+v: %v", len(got), position, err)
					}
					if len(more) == 0 {
						break
					}
					saved, _ := json.Marshal(position)
					options.From = nil
					_ = json.Unmarshal(saved, &options.From)
				}
				if everyones = append(everyones, got...); !slices.Equal(got, expected) {
					t.Fatalf("rank %d got %.8q, and without faults or resumes %.8q", pass.Rank, got, expected)
				}
			}
			for id := range total {
				wanted = append(wanted, textOf(id))
			}
			if slices.Sort(everyones); !slices.Equal(everyones, slices.Sorted(slices.Values(wanted))) {
				t.Fatalf("all ranks got %.8q of %d samples", everyones, total)
			}
		})
	})
}

func TestAFileThatChangesNeverYieldsAMixture(t *testing.T) {
	var lines bytes.Buffer
	for range 200 {
		lines.WriteString(`{"txt": "aaa"}` + "\n")
	}
	noticed := 0
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			server := &origin{
				files: map[string][]byte{"a.jsonl": lines.Bytes()}, habit: rapid.SampledFrom(habits).Draw(t, "habit"),
				faultRate: 0.5, random: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "faults"), 0)),
			}
			dataset, _ := server.open()
			server.changeAt = rapid.IntRange(2, 5).Draw(t, "changeAt")
			got, _, err := texts(dataset,
				Options{Workers: rapid.IntRange(0, 4).Draw(t, "workers"), BufferSize: 500, BatchSize: 1}, -1)
			if errors.Is(err, ErrChanged) {
				noticed++
			} else if err != nil || len(got) != 200 {
				t.Fatalf("%d samples, and %v", len(got), err)
			}
			if versions := slices.Compact(got); len(versions) > 1 {
				t.Fatalf("got %q", versions)
			}
		})
	})
	if noticed < 20 {
		t.Errorf("only %d changes fell into a pass", noticed)
	}
}

func TestALocalFileThatChangesIsNoticed(t *testing.T) {
	dir := folder(t, map[string][]byte{"a.jsonl": shardOf("jsonl", 0, 2000)})
	dataset, _ := Open(dir)
	var last error
	for _, last = range dataset.Batches(t.Context(), Options{BufferSize: 1000}) {
		_ = os.Chtimes(filepath.Join(dir, "a.jsonl"), time.Time{}, time.Unix(1, 0))
	}
	if !errors.Is(last, ErrChanged) {
		t.Errorf("got %v", last)
	}
}

func TestRetriesGoOnFromTheirByteAndWaitAsAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		content := shardOf("tar", 0, 300)
		server := &origin{
			files: map[string][]byte{"a.tar": content}, habit: "ranges", faultRate: 0.5,
			random: rand.New(rand.NewPCG(1, 1)),
		}
		dataset, _ := server.open()
		watcher := &counter{}
		for _, err := range dataset.Batches(WithObserver(t.Context(), watcher), Options{Workers: 4, BufferSize: 4000}) {
			if err != nil {
				t.Fatal(err)
			}
		}
		if server.bytes != len(content) || watcher.bytes != server.bytes || watcher.requests != server.requests ||
			len(watcher.refusals) == 0 {
			t.Errorf("%d bytes in %d requests for a file of %d; the observer saw %+v", server.bytes, server.requests,
				len(content), watcher)
		}
		for _, refused := range watcher.refusals {
			for _, began := range server.began {
				if began.After(refused) && began.Before(refused.Add(9*time.Second)) {
					t.Fatalf("a request came %s after Retry-After: 9", began.Sub(refused))
				}
			}
		}
	})
}

type counter struct {
	sync.Mutex
	requests, bytes int
	refusals        []time.Time
}

func (c *counter) count(change func()) {
	c.Lock()
	defer c.Unlock()
	change()
}

func (c *counter) Requesting() error  { c.count(func() { c.requests++ }); return nil }
func (c *counter) Received(bytes int) { c.count(func() { c.bytes += bytes }) }

func (c *counter) Failed(_ int, retryAfter time.Duration) {
	if retryAfter > 0 {
		c.count(func() { c.refusals = append(c.refusals, time.Now()) })
	}
}

func TestAResumeReadsLittleAgainAndReadAheadIsBounded(t *testing.T) {
	for _, kind := range []string{"tar", "jsonl", "parquet"} {
		synctest.Test(t, func(t *testing.T) {
			server, size := &origin{files: map[string][]byte{}, habit: "ranges"}, 0
			for i := range 3 {
				server.files[fmt.Sprint(i, ".", kind)] = shardOf(kind, 2000*i, 2000*i+2000)
				size += len(server.files[fmt.Sprint(i, ".", kind)])
			}
			dataset, _ := server.open()
			options := Options{Workers: 3, Prefetch: 2, BatchSize: 1, BufferSize: 4096}
			footers := map[string]int{"parquet": 2 * 64 << 10}[kind]
			for range dataset.Batches(t.Context(), options) {
				if synctest.Wait(); server.bytes < 6*4096 || server.bytes > (2*6+6)*4096+footers {
					t.Errorf("%s: %d bytes were read ahead of one sample", kind, server.bytes)
				}
				break
			}
			options.ShuffleBuffer = 50
			_, position, _ := texts(dataset, options, 5900)
			server.bytes, options.From = 0, &position
			if rest, _, err := texts(dataset, options, -1); len(rest) != 100 || server.bytes > size/30+footers {
				t.Errorf("%s: the last %d samples took %d of %d bytes: %v", kind, len(rest), server.bytes, size, err)
			}
			options.Seed++
			if _, _, err := texts(dataset, options, -1); err == nil ||
				!strings.Contains(err.Error(), "the seed 0, and it is now 1") {
				t.Errorf("with another seed: %v", err)
			}
		})
	}
}

func TestARealServerIsReadOverReusedConnections(t *testing.T) {
	files := map[string][]byte{"cats/a b+c.png": picture(3)}
	for i := range 10 {
		files[fmt.Sprintf("s-%02d.tar", i)] = shardOf("tar", 100*i, 100*i+100)
	}
	for _, errorRate := range []float64{0, 0.2} {
		handler, _ := serve.New(folder(t, files), serve.Options{ErrorRate: errorRate, Seed: 1})
		defer handler.Close()
		var connections atomic.Int64
		server := httptest.NewUnstartedServer(handler)
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		server.Start()
		defer server.Close()
		dataset, err := Opener{
			Backoff: time.Millisecond,
		}.Open(t.Context(), server.URL+"/s-{00..09}.tar?token=planted", server.URL+"/cats/a%20b+c.png")
		if err != nil {
			t.Fatal(err)
		}
		got, _, err := texts(dataset, Options{Workers: 4, BufferSize: 16 << 10}, -1)
		if dataset.Close(); err != nil || len(slices.Compact(slices.Sorted(slices.Values(got)))) != 1001 {
			t.Errorf("%d samples, and %v", len(got), err)
		}
		if counts := handler.Counts(); errorRate == 0 && connections.Load() > counts.Requests/8 ||
			errorRate > 0 && counts.Errors < 10 {
			t.Errorf("%d connections for %+v", connections.Load(), counts)
		}
	}
}

func TestAWrongAddressIsExplainedWithoutItsSecrets(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(map[bool]int{
			true: http.StatusForbidden, false: http.StatusNotFound,
		}[strings.Contains(r.URL.Path, "private")])
	}))
	withPassword := strings.Replace(server.URL, "://", "://me:planted@", 1)
	for _, c := range []struct{ source, want string }{
		{withPassword + "/private.tar?sig=planted", "/private.tar: the server answered 403 Forbidden: the credentials"},
		{server.URL + "/s-{0..3}.tar", "s-0.tar: the server answered 404 Not Found: the shard is missing"},
		{server.URL + "/data.csv?sig=planted", "data.csv has no known format"},
		{server.URL + "/{0..999999999}.tar?sig=planted", "at most 1000000 names"},
		{"ftp://127.0.0.1/a.tar", "no known kind of source"},
		{withPassword + "/closed.tar?sig=planted", "connection refused, after 2 attempts"},
	} {
		if strings.Contains(c.source, "closed") {
			server.Close()
		}
		if _, err := Open(c.source); err == nil || !strings.Contains(err.Error(), c.want) ||
			strings.Contains(err.Error(), "planted") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
