package stream

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/feedtune/feedtune/internal/testing/testenv"
)

func TestARealS3Server(t *testing.T) {
	server := testenv.StartS3(t, "data")
	for i := range 1005 { // a page holds 1,000
		server.Put(t, fmt.Sprintf("data/photos/%04d.png", i), picture(2))
	}
	for i, kind := range []string{"tar", "tar", "parquet"} {
		server.Put(t, "data/"+escapeKey(fmt.Sprintf("shards/é +=%d.%s", i, kind)), shardOf(kind, 500*i, 500*i+500))
	}
	server.Put(t, "data/shards-old/a.tar", shardOf("tar", 0, 1))
	server.Put(t, "data/notes.csv", nil)
	expect := func(source, want string) {
		t.Helper()
		samples, err := samplesIn(t, Options{Workers: 4, BufferSize: 50_000}, source)
		if got := fmt.Sprint(len(samples), " samples ", err); !strings.Contains(got, want) ||
			strings.Contains(got, "planted") {
			t.Errorf("%s: got %s, want %q", source, got, want)
		}
	}
	expect("s3://data/photos/", "1005 samples <nil>")
	expect("s3://data/shards", "1000 samples <nil>")
	expect("s3://data/**/*.parquet", "500 samples <nil>")
	expect("s3://data/shards/*.parquet", "500 samples <nil>")
	expect("s3://data/shards/é +={0..1}.tar", "1000 samples <nil>")
	expect("s3://data/shards/é +={0..2}.tar", "s3://data/shards/é +=2.tar is missing")
	expect("s3://data/notes.csv", "no known format")
	expect("s3://other/shards", "there is no bucket other")

	expectToPay(t, server.Endpoint)

	dataset, _ := Open("s3://data/shards-old")
	defer dataset.Close()
	server.Put(t, "data/shards-old/a.tar", shardOf("tar", 1, 2))
	if _, _, err := texts(dataset, Options{}, -1); !errors.Is(err, ErrChanged) {
		t.Errorf("an object that was replaced after the listing: %v", err)
	}

	t.Setenv("AWS_SECRET_ACCESS_KEY", "planted-and-wrong")
	expect("s3://data/shards", "the credentials are wrong")
	for _, name := range []string{"AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"} {
		t.Setenv(name, "")
	}
	expect("s3://data/shards", "no AWS credentials were found")
	if err := errors.Join(
		os.WriteFile(os.Getenv("AWS_CONFIG_FILE"),
			fmt.Appendf(nil, "[profile lab]\nregion = eu-west-1\nendpoint_url = %s\n", server.Endpoint), 0o600),
		os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"),
			fmt.Appendf(nil, "[lab]\naws_access_key_id = %s\naws_secret_access_key = %s\n", testenv.S3Key,
				testenv.S3Secret), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AWS_PROFILE", "lab")
	t.Setenv("AWS_ENDPOINT_URL", "")
	// The endpoint is checked first, so that a mistake here sends nothing to AWS.
	if b, err := findBucket(t.Context(), "data"); err != nil || b.endpoint != server.Endpoint {
		t.Fatalf("the profile gave %+v, %v", b, err)
	}
	expect("s3://data/shards", "1000 samples <nil>")
}

// expectToPay puts before the server what a requester-pays bucket does.
func expectToPay(t *testing.T, endpoint string) {
	address, _ := url.Parse(endpoint)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Request-Payer") != "requester" ||
			!strings.Contains(r.Header.Get("Authorization"), "x-amz-request-payer") {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return
		}
		httputil.NewSingleHostReverseProxy(address).ServeHTTP(w, r)
	}))
	defer front.Close()
	t.Setenv("AWS_ENDPOINT_URL", front.URL)
	defer t.Setenv("AWS_ENDPOINT_URL", endpoint)
	if _, err := Open("s3://data/shards"); err == nil || !strings.Contains(err.Error(), "--requester-pays") {
		t.Errorf("without paying: %v", err)
	}
	dataset, err := Opener{RequesterPays: true}.Open(t.Context(), "s3://data/shards")
	if err != nil {
		t.Fatal(err)
	}
	defer dataset.Close()
	if got, _, err := texts(dataset, Options{}, -1); len(got) != 1000 {
		t.Errorf("%d samples, and %v", len(got), err)
	}
}

func TestAddressesOnAWS(t *testing.T) {
	for name, want := range map[string]string{
		"plain":     "https://plain.s3.eu-west-1.amazonaws.com/a%20b/c%2B",
		"with.dots": "https://s3.eu-west-1.amazonaws.com/with.dots/a%20b/c%2B",
	} {
		if got := (&bucket{name: name, region: "eu-west-1"}).address("a b/c+"); got != want {
			t.Errorf("got %s", got)
		}
	}
}
