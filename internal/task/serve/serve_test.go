package serve

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func start(t *testing.T, options Options) *Server {
	outside := t.TempDir()
	dir := filepath.Join(outside, "served")
	if err := errors.Join(
		os.Mkdir(dir, 0o700), os.WriteFile(dir+"/a.tar", make([]byte, 100_000), 0o600), os.WriteFile(dir+"/<b>", nil,
			0o600),
		os.WriteFile(dir+"/.env", []byte("private"), 0o600), os.WriteFile(outside+"/secret", []byte("private"), 0o600),
		os.Symlink("../secret", dir+"/relative"), os.Symlink(outside, dir+"/absolute"), os.Symlink("a.tar",
			dir+"/inside"), syscall.Mkfifo(dir+"/pipe", 0o600),
	); err != nil {
		t.Fatal(err)
	}
	server, err := New(dir, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func ask(t *testing.T, server *Server, method, path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), method, path, nil))
	return reply
}

func TestOnlyTheFolderCanBeRead(t *testing.T) {
	server := start(t, Options{})
	for _, path := range []string{
		"/../secret", "/%2e%2e/secret", "/..%2fsecret", "/relative", "/absolute/secret", "/absolute/", "/.env",
		"/pipe", "/%00",
	} {
		if reply := ask(t, server, http.MethodGet, path); reply.Code != http.StatusNotFound {
			t.Errorf("%s: %d %s", path, reply.Code, reply.Body)
		}
	}
	if reply := ask(t, server, http.MethodGet, "/inside"); reply.Body.Len() != 100_000 {
		t.Errorf("a link within the folder: %d", reply.Code)
	}
	if reply := ask(t, server, http.MethodPut, "/a.tar"); reply.Code != http.StatusMethodNotAllowed {
		t.Errorf("PUT: %d", reply.Code)
	}
	if listing := ask(t, server, http.MethodGet, "/").Body.String(); !strings.Contains(listing, "&lt;b&gt;") ||
		strings.Contains(listing, "<b>") || strings.Contains(listing, ".env") {
		t.Error(listing)
	}
}

func TestTheLinkIsAsSlowAsAsked(t *testing.T) {
	for name, c := range map[string]struct {
		options Options
		seconds float64
		refused int64
	}{
		"latency":     {Options{Latency: time.Second}, 1, 0},
		"concurrency": {Options{Latency: time.Second, Concurrency: 2}, 4, 0},
		"bandwidth":   {Options{BytesPerSecond: 400_000}, 2, 0},
		"each":        {Options{ConnectionBytesPerSecond: 100_000, BytesPerSecond: 1e7}, 1, 0},
		"rate limit":  {Options{RequestsPerSecond: 3}, 0, 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			server, began := start(t, c.options), time.Now()
			var clients sync.WaitGroup
			for range 8 {
				clients.Go(func() { ask(t, server, http.MethodGet, "/a.tar") })
			}
			clients.Wait()
			took, want := time.Since(began).Seconds(), Counts{
				Requests: 8, Bytes: (8 - c.refused) * 100_000, RateLimited: c.refused,
			}
			if took < 0.98*c.seconds || took > c.seconds || server.Counts() != want {
				t.Errorf("%s: %.2f s for %+v", name, took, server.Counts())
			}
		})
	}
}
