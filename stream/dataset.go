// Package stream reads, decodes and batches training data from local files, HTTP,
// S3 and the Hugging Face hub: folders of images, tar shards in the WebDataset
// layout, Parquet and JSON Lines.
package stream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

// A Dataset is a list of files, resolved once. Any number of passes may read it at once.
type Dataset struct {
	files     []*file
	revisions []string
	client    *client
	digest    string
	choices   []string
	damage    damageLog
}

// A file is an image or a shard.
type file struct {
	// name is for people, and holds no credentials. For a local file it is the path.
	name   string
	format format
	// size is -1 where the listing does not give it.
	size   int64
	remote *location
}

// An Opener holds the settings for remote files. Its zero value has the defaults.
type Opener struct {
	// Transport defaults to one that keeps a connection for each worker.
	Transport http.RoundTripper
	// Timeout is how long a server may send nothing before the request is repeated. The default is 30 s.
	Timeout time.Duration
	// Retries is how often in a row a request is repeated without progress. The default is 10.
	Retries int
	// Backoff is the first pause, which doubles up to 64 times that. The default is 100 ms.
	Backoff time.Duration
	// RequesterPays agrees to the charges of an S3 bucket that passes them on to its readers.
	RequesterPays bool
}

// Open is Opener.Open with the defaults.
func Open(sources ...string) (*Dataset, error) {
	return Opener{}.Open(context.Background(), sources...)
}

// Open lists the files of each source, which is one of these:
//
//	photos/                                     a file, a folder to any depth, or a pattern with * and **
//	https://host/shard-{000..063}.tar           braces, as in a shell
//	s3://bucket/prefix/                         a key, a folder, braces or a pattern
//	hf://datasets/owner/name@revision/folder    the same; the revision is pinned as it is now
//
// In a folder, hidden files and those of other types are passed over. So are the tables that
// describe images or tar shards, and the few pictures that lie beside shards. Choices says so.
func (o Opener) Open(ctx context.Context, sources ...string) (*Dataset, error) {
	if len(sources) == 0 {
		return nil, errors.New("no path was given; name a folder of images, or shards")
	}
	d := &Dataset{client: newClient(o)}
	for _, source := range sources {
		files, err := d.list(ctx, source)
		if err == nil && len(files) == 0 {
			err = fmt.Errorf("%s holds no images (%s) and no shards (%s); name a folder or a file that does",
				Shown(source), strings.Join(imageTypes, ", "), shardTypes)
		}
		if err != nil {
			d.Close()
			return nil, err
		}
		d.files = append(d.files, files...)
	}
	d.digest = d.digestOfNames() // now, or the first pass would pay for it
	return d, nil
}

func (d *Dataset) list(ctx context.Context, source string) ([]*file, error) {
	scheme, _, remote := strings.Cut(source, "://")
	switch scheme = strings.ToLower(scheme); {
	case !remote:
		return d.listLocal(ctx, source)
	case scheme == "http" || scheme == "https":
		return d.listHTTP(ctx, source)
	case scheme == "s3":
		return d.listS3(ctx, source[len("s3://"):])
	case scheme == "hf":
		return d.listHub(ctx, source[len("hf://"):])
	}
	return nil,
		fmt.Errorf("%s:// is no known kind of source; use a local path, http(s)://, s3:// or hf://datasets/", scheme)
}

// Close drops the connections that are kept for reuse. The Dataset can still be read.
func (d *Dataset) Close() { d.client.http.CloseIdleConnections() }

// A File is one image or shard of a Dataset.
type File struct {
	// Name is its path or its address, without credentials.
	Name string
	// Bytes is -1 where it is not known without reading the file.
	Bytes  int64
	Remote bool
}

// Files returns the files in the order in which they were listed.
func (d *Dataset) Files() []File {
	files := make([]File, len(d.files))
	for i, f := range d.files {
		files[i] = File{f.name, f.size, f.remote != nil}
	}
	return files
}

// Choices says, in sentences for people, which files Open took where the sources left that open.
func (d *Dataset) Choices() []string { return d.choices }

// Revision returns the commits at which sources on the hub were pinned, or "".
func (d *Dataset) Revision() string { return strings.Join(d.revisions, ",") }

func (d *Dataset) isRemote() bool {
	return slices.ContainsFunc(d.files, func(f *file) bool { return f.remote != nil })
}

// digestOfNames leaves the folders out, so that a position holds for a copy elsewhere.
func (d *Dataset) digestOfNames() string {
	hash := sha256.New()
	for _, f := range d.files {
		_, _ = fmt.Fprintln(hash, path.Base(f.name))
	}
	return fmt.Sprintf("%d:%.8x", len(d.files), hash.Sum(nil))
}

// Shown returns a source without the credentials and the query of its address.
func Shown(source string) string {
	scheme, rest, remote := strings.Cut(source, "://")
	if !remote || !strings.HasPrefix(strings.ToLower(scheme), "http") {
		return source
	}
	rest, _, _ = strings.Cut(rest, "?")
	host, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + rest[strings.LastIndexByte(host, '@')+1:]
}
