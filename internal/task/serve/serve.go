// Package serve serves a folder read-only, over a link that is as slow and as unreliable as asked.
package serve

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

// CountsPath is where a running server gives its Counts.
const CountsPath = "/.feedtune/counts"

// Options describe the link and the server. A zero is no limit.
type Options struct {
	// Latency passes before each reply.
	Latency time.Duration
	// BytesPerSecond is shared by all connections, and none gets more than ConnectionBytesPerSecond.
	BytesPerSecond, ConnectionBytesPerSecond int64
	// Concurrency is the number of requests that are served at once. Others wait.
	Concurrency int
	// RequestsPerSecond is the rate above which the reply is 429, after a burst of one second's worth.
	RequestsPerSecond float64
	// ErrorRate is the share of requests that get a 503, a reset or half a body.
	ErrorRate float64
	Seed      uint64
}

// Counts says what a server has done. CountsPath itself is not counted.
type Counts struct {
	Requests    int64 `json:"requests"`
	Bytes       int64 `json:"bytes"`
	RateLimited int64 `json:"rate_limited"`
	Errors      int64 `json:"injected_errors"`
}

// A Server is an http.Handler. It must be closed.
type Server struct {
	options        Options
	root           *os.Root
	link, requests *rate.Limiter
	slots          chan struct{}

	mu     sync.Mutex
	random *rand.Rand

	served, sent, limited, failed atomic.Int64
}

// New returns a server for dir. Not even a link in it leads outside.
func New(dir string, options Options) (*Server, error) {
	if !(options.ErrorRate >= 0 && options.ErrorRate <= 1) {
		return nil, errors.New("--error-rate is a share of the requests; give one from 0 to 1, such as 0.05")
	}
	if options.Concurrency < 0 || !(options.RequestsPerSecond >= 0) {
		return nil, errors.New("--concurrency and --rate-limit may not be negative; 0 is no limit")
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot serve the folder: %w; name one that exists", err)
	}
	s := &Server{options: options, root: root, random: rand.New(rand.NewPCG(options.Seed, 0))}
	s.link = limiterOf(options.BytesPerSecond)
	if options.RequestsPerSecond > 0 {
		s.requests = rate.NewLimiter(rate.Limit(options.RequestsPerSecond),
			int(min(1e9, math.Ceil(options.RequestsPerSecond))))
	}
	if options.Concurrency > 0 {
		s.slots = make(chan struct{}, options.Concurrency)
	}
	return s, nil
}

// Close lets go of the folder.
func (s *Server) Close() error { return s.root.Close() }

// Counts returns what it has done so far.
func (s *Server) Counts() Counts {
	return Counts{s.served.Load(), s.sent.Load(), s.limited.Load(), s.failed.Load()}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == CountsPath {
		_ = json.NewEncoder(w).Encode(s.Counts()) // the client may have left
		return
	}
	s.served.Add(1)
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "this server is read-only", http.StatusMethodNotAllowed)
		return
	}
	if s.requests != nil && !s.requests.Allow() {
		s.limited.Add(1)
		w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(1/s.options.RequestsPerSecond)))
		http.Error(w, "too many requests", http.StatusTooManyRequests)
		return
	}
	if s.slots != nil {
		select {
		case s.slots <- struct{}{}:
			defer func() { <-s.slots }()
		case <-r.Context().Done():
			return
		}
	}
	select {
	case <-time.After(s.options.Latency):
	case <-r.Context().Done():
		return
	}
	link := &link{ResponseWriter: w, server: s, ctx: r.Context()}
	switch s.drawFault() {
	case unavailable:
		http.Error(w, "an injected error", http.StatusServiceUnavailable)
		return
	case reset:
		panic(http.ErrAbortHandler)
	case halfBody:
		link.breaks = true
	}
	s.serveFile(link, r)
}

const (
	noFault = iota
	unavailable
	reset
	halfBody
)

func (s *Server) drawFault() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.random.Float64() >= s.options.ErrorRate {
		return noFault
	}
	s.failed.Add(1)
	return unavailable + s.random.IntN(3)
}

// serveFile keeps hidden files back, such as a .env beside the data.
func (s *Server) serveFile(w http.ResponseWriter, r *http.Request) {
	name := path.Clean("/" + r.URL.Path)
	file, err := s.root.OpenFile("."+name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe would block
	var info fs.FileInfo
	if err == nil {
		defer file.Close()
		info, err = file.Stat()
	}
	switch {
	case err != nil || strings.Contains(name, "/.") || !info.IsDir() && !info.Mode().IsRegular():
		http.NotFound(w, r)
	case info.IsDir():
		serveListing(w, name, file)
	default:
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, info.ModTime().UnixNano(), info.Size()))
		http.ServeContent(w, r, "", info.ModTime(), file)
	}
}

func serveListing(w http.ResponseWriter, name string, dir *os.File) {
	entries, _ := dir.ReadDir(-1) // what could be read is listed
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	for _, entry := range entries {
		if link := (url.URL{Path: path.Join(name, entry.Name())}); !strings.HasPrefix(entry.Name(), ".") {
			_, _ = fmt.Fprintf(w, "<a href=\"%s\">%s</a><br>\n", html.EscapeString(link.EscapedPath()),
				html.EscapeString(entry.Name()))
		}
	}
}
