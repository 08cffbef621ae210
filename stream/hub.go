package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	// A revision has no slash, except those that the hub makes itself.
	hubSource = regexp.MustCompile(`^datasets/([\w.-]+/[\w.-]+)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?(?:/(.*))?$`)
	nextPage  = regexp.MustCompile(`<([^>]+)>;\s*rel="?next`)
)

func hubToken() string {
	home, _ := os.UserHomeDir()
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache"))
	saved, _ := os.ReadFile(cmp.Or(os.Getenv("HF_TOKEN_PATH"),
		filepath.Join(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cache, "huggingface")), "token")))
	return strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), string(saved)))
}

func explainHub(r *refusal) string {
	switch code := r.header.Get("X-Error-Code"); {
	case code == "RevisionNotFound":
		return "the dataset has no such revision; check what follows the @"
	case code == "EntryNotFound":
		return "that file or folder is missing at this revision; check its name"
	case code == "GatedRepo":
		return "the dataset is gated; accept its terms on the hub, and set HF_TOKEN"
	case code == "RepoNotFound" || r.status == http.StatusNotFound:
		return "there is no such dataset, or it is private; check its name, and set HF_TOKEN"
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return "the token is missing, wrong or expired; set HF_TOKEN, or log in with `hf auth login`"
	}
	return "check the address and HF_ENDPOINT"
}

func (d *Dataset) listHub(ctx context.Context, source string) ([]*file, error) {
	parts := hubSource.FindStringSubmatch(source)
	endpoint, err := url.Parse(strings.TrimSuffix(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"))
	if parts == nil || err != nil {
		return nil, errors.New("write a dataset on the hub as hf://datasets/OWNER/NAME[@REVISION][/PATH], and " +
			"HF_ENDPOINT, if set, as an address")
	}
	repository, pattern, token := parts[1], parts[3], hubToken()
	hub := &store{explain: explainHub, authorize: func(request *http.Request) error {
		if token != "" && sameOrigin(request.URL, endpoint) {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		return nil
	}}
	hub.signsRanges.Store(true)
	get := func(address string, reply any) (next string, err error) {
		page, header, err := d.client.getPage(ctx, address, hub.authorize)
		if err == nil && json.Unmarshal(page, reply) != nil {
			err = errors.New("the reply is not the hub's; check HF_ENDPOINT")
		}
		if err != nil {
			return "", fmt.Errorf("cannot list hf://%s: %w", source, hub.explained(err))
		}
		if link := nextPage.FindStringSubmatch(header.Get("Link")); link != nil && link[1] != address {
			next = link[1]
		}
		return next, nil
	}

	api := fmt.Sprintf("%s/api/datasets/%s", endpoint, repository)
	revision, _ := url.PathUnescape(cmp.Or(parts[2], "main"))
	var commit struct{ SHA string }
	if _, err := get(api+"/revision/"+url.PathEscape(revision)+"?expand=sha", &commit); err != nil {
		return nil, err
	}
	d.revisions = append(d.revisions, commit.SHA)
	root := fmt.Sprintf("hf://datasets/%s@%s/", repository, commit.SHA)
	folder := strings.TrimSuffix(pattern, "/")
	if start := fixedStart(pattern); start != pattern || formatOf(pattern).container != unknown {
		folder = start[:max(0, strings.LastIndexByte(start, '/'))]
	}
	var entries []entry
	for next := strings.TrimSuffix(api+"/tree/"+commit.SHA+"/"+escapeKey(folder), "/") +
		"?recursive=true"; next != ""; {
		var page []struct {
			Type, Path string
			Size       int64
		}
		if next, err = get(next, &page); err != nil {
			return nil, err
		}
		for _, item := range page {
			if address := fmt.Sprintf("%s/datasets/%s/resolve/%s/%s", endpoint, repository, commit.SHA,
				escapeKey(item.Path)); item.Type == "file" {
				entries = append(entries,
					entry{
						item.Path, &file{
							root + item.Path, formatOf(item.Path), item.Size, &location{address: address, store: hub},
						},
					})
			}
		}
		listed(ctx, len(entries))
	}
	if pattern == "" {
		if entries, err = d.defaultFiles(ctx, entries); err != nil {
			return nil, fmt.Errorf("cannot read the card of hf://%s: %w", source, err)
		}
	}
	return d.choose(entries, root, pattern)
}
