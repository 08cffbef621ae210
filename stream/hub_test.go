package stream

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A hub follows the service's documentation. It offers HTTP/2, revisions resolve to commits, and trees are paged
// by a Link header. A file redirects to another host, at an address that is signed for the range that was asked for.
type hub struct {
	commits map[string]map[string][]byte
	main    atomic.Value
	// resolves counts the redirects. A signature expires when generation changes.
	resolves, generation atomic.Int64
	reads                atomic.Int64
	// closedUntil is when the window of the rate limit ends.
	closedUntil atomic.Int64
}

func startHub(t *testing.T) *hub {
	h := &hub{
		commits: map[string]map[string][]byte{
			"c1": {"README.md": nil}, "c2": {"data/new.jsonl": shardOf("jsonl", 0, 1)},
		},
	}
	for i := range 5 {
		h.commits["c1"][fmt.Sprintf("data/train %d.parquet", i)] = shardOf("parquet", 40*i, 40*i+40)
	}
	h.main.Store("c1")
	storage := startStrictly(t, func(w http.ResponseWriter, r *http.Request) {
		h.reads.Add(1)
		if r.Header.Get("Authorization") != "" {
			t.Error("the token reached another host")
		}
		if span := r.URL.Query().Get("Range"); r.URL.Query().Get("Signature") != fmt.Sprint(h.generation.Load()) ||
			span != "" && span != r.Header.Get("Range") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		commit, path, _ := strings.Cut(r.URL.Path[1:], "/")
		w.Header().Set("ETag", `"`+commit+`"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(h.commits[commit][path]))
	})
	refuse := func(w http.ResponseWriter, status int, code string) {
		w.Header().Set("X-Error-Code", code)
		w.WriteHeader(status)
	}
	api := http.NewServeMux()
	api.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, "RepoNotFound") })
	api.HandleFunc("/api/datasets/org/set/revision/{name}", func(w http.ResponseWriter, r *http.Request) {
		commit := map[string]any{"main": h.main.Load(), "c1": "c1", "refs/convert/parquet": "c1"}[r.PathValue("name")]
		if commit == nil {
			refuse(w, http.StatusNotFound, "RevisionNotFound")
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": commit})
	})
	tree := func(w http.ResponseWriter, r *http.Request) {
		files, entries :=
			h.commits[r.PathValue("commit")], []any{map[string]any{"type": "directory", "path": "data/empty.parquet"}}
		for _, path := range slices.Sorted(maps.Keys(files)) {
			if folder := r.PathValue("path"); folder == "" || strings.HasPrefix(path, folder+"/") {
				entries = append(entries, map[string]any{"type": "file", "path": path, "size": len(files[path])})
			}
		}
		from, _ := strconv.Atoi(r.URL.Query().Get("cursor"))
		if len(entries) == 1 {
			refuse(w, http.StatusNotFound, "EntryNotFound")
		} else if from+2 < len(entries) {
			w.Header().Set("Link",
				fmt.Sprintf(`<https://%s%s?recursive=true&cursor=%d>; rel="next"`, r.Host, r.URL.Path, from+2))
		}
		_ = json.NewEncoder(w).Encode(entries[from:min(from+2, len(entries))])
	}
	api.HandleFunc("/api/datasets/org/set/tree/{commit}", tree)
	api.HandleFunc("/api/datasets/org/set/tree/{commit}/{path...}", tree)
	api.HandleFunc("/datasets/org/set/resolve/{rest...}", func(w http.ResponseWriter, r *http.Request) {
		h.resolves.Add(1)
		http.Redirect(w, r, fmt.Sprintf("%s/%s?Signature=%d&Range=%s", storage.URL, escapeKey(r.PathValue("rest")),
			h.generation.Load(), r.Header.Get("Range")), http.StatusFound)
	})
	front := startStrictly(t, func(w http.ResponseWriter, r *http.Request) {
		if left := time.Until(time.Unix(0, h.closedUntil.Load())); left > 0 {
			w.Header().Set("RateLimit", fmt.Sprintf(`"resolvers";r=0;t=%.0f`, math.Ceil(left.Seconds())))
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		if r.Header.Get("Authorization") != "Bearer planted" && !strings.HasSuffix(r.URL.Path, ".parquet") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		api.ServeHTTP(w, r)
	})
	t.Setenv("HF_ENDPOINT", front.URL)
	t.Setenv("HF_TOKEN", "planted")
	return h
}

// startStrictly refuses a GET that announces a body, as CloudFront does.
func startStrictly(t *testing.T, handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		handle(w, r)
	}))
	server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	t.Cleanup(server.Close)
	// Go reads this once, and every such server has the same certificate.
	authority := filepath.Join(t.TempDir(), "authority.pem")
	_ = os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		0o600)
	t.Setenv("SSL_CERT_FILE", authority)
	return server
}

func TestAFileOnTheHubIsResolvedOnceHoweverItIsNamed(t *testing.T) {
	h := startHub(t)
	for _, source := range []string{
		"hf://datasets/org/set/data/train 0.parquet",
		os.Getenv("HF_ENDPOINT") + "/datasets/org/set/resolve/c1/data/train%200.parquet",
	} {
		dataset, err := Open(source)
		if err != nil {
			t.Fatal(err)
		}
		defer dataset.Close()
		h.resolves.Store(0)
		h.reads.Store(0)
		// Elsewhere it first has to meet a refusal.
		most := map[bool]int64{true: 1, false: 2}[strings.HasPrefix(source, "hf")]
		if got, _, err := texts(dataset, Options{Workers: 4, BufferSize: 500}, -1); len(got) != 40 ||
			h.resolves.Load() > most || h.reads.Load() < 10 {
			t.Errorf("%s: %d samples in %d reads after %d redirects: %v", source, len(got), h.reads.Load(),
				h.resolves.Load(), err)
		}
	}
}

func TestTheHubsRateLimitIsWaitedOut(t *testing.T) {
	h := startHub(t)
	dataset, _ := Opener{Retries: 1, Backoff: time.Millisecond}.Open(t.Context(), "hf://datasets/org/set")
	defer dataset.Close()
	h.closedUntil.Store(time.Now().Add(time.Second).UnixNano())
	if got, _, err := texts(dataset, Options{}, -1); len(got) != 200 {
		t.Errorf("%d samples, and %v", len(got), err)
	}
}

func TestTheHubIsReadAtAPinnedRevision(t *testing.T) {
	h := startHub(t)
	dataset, err := Open("hf://datasets/org/set")
	if err != nil {
		t.Fatal(err)
	}
	defer dataset.Close()
	h.main.Store("c2")
	options := Options{Workers: 2, BufferSize: 1000, BatchSize: 10}
	first, position, err := texts(dataset, options, -1)
	if err != nil || len(first) != 200 || position.Revision != "c1" || h.resolves.Load() != 5 {
		t.Errorf("%d samples at %+v after %d redirects: %v", len(first), position, h.resolves.Load(), err)
	}
	for _, err := range dataset.Batches(t.Context(), Options{BufferSize: 1000}) {
		if h.generation.Add(1); err != nil {
			t.Fatalf("when the signed addresses expire: %v", err)
		}
	}
	options.From = &position
	if _, err := samplesIn(t, options, "hf://datasets/org/set"); err == nil ||
		!strings.Contains(err.Error(), "the revision c1, and it is now c2") {
		t.Errorf("a resume at another revision: %v", err)
	}
}

func TestWhatTheHubRefusesIsExplained(t *testing.T) {
	startHub(t)
	for source, want := range map[string]string{
		"org/set@c1/data/train {1..2}.parquet":         "80 samples",
		"org/set@refs/convert/parquet/data/*3.parquet": "40 samples",
		"org/set/data/train 0.parquet":                 "40 samples",
		"org/set/data/train 9.parquet":                 "train 9.parquet is missing",
		"org/set/other":                                "missing at this revision",
		"org/set/*.md":                                 "holds no images",
		"org/set@nope":                                 "no such revision",
		"org/other":                                    "no such dataset",
		"set":                                          "OWNER/NAME",
	} {
		samples, err := samplesIn(t, Options{}, "hf://datasets/"+source)
		if got := fmt.Sprint(len(samples), " samples ", err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", source, got, want)
		}
	}
	t.Setenv("HF_TOKEN", "wrong")
	if _, err := Open("hf://datasets/org/set"); err == nil || !strings.Contains(err.Error(), "set HF_TOKEN") {
		t.Errorf("with a wrong token: %v", err)
	}
}
