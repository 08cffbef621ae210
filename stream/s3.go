package stream

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
)

// A bucket signs its own requests, so that they share the retries and the counting of all others.
type bucket struct {
	name, region string
	// endpoint is "" for AWS itself.
	endpoint string
	// credentials is nil where none were found, as for a public bucket.
	credentials aws.CredentialsProvider
	// signer is the bucket's own, since it remembers secrets by their key's id.
	signer *v4.Signer
	// pays agrees to the charges of a requester-pays bucket.
	pays bool
}

func findBucket(ctx context.Context, name string) (*bucket, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("cannot read the AWS settings: %w; check AWS_PROFILE and ~/.aws/config", err)
	}
	b := &bucket{name: name, region: cmp.Or(settings.Region, "us-east-1"), credentials: settings.Credentials}
	b.signer = v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	isNamed := false
	for _, source := range settings.ConfigSources {
		if shared, ok := source.(config.SharedConfig); ok {
			b.endpoint, _, _ = shared.GetServiceBaseEndpoint(ctx, "S3")
			isNamed = shared.RoleARN != "" || shared.CredentialProcess != "" || shared.SSOAccountID != ""
		}
	}
	b.endpoint = cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), b.endpoint,
		aws.ToString(settings.BaseEndpoint))
	if _, err := settings.Credentials.Retrieve(ctx); err != nil && isNamed {
		return nil, fmt.Errorf("cannot get the AWS profile's credentials: %w; log in again", err)
	} else if err != nil {
		b.credentials = nil
	}
	return b, nil
}

func (b *bucket) address(key string) string {
	if b.endpoint == "" && !strings.Contains(b.name, ".") {
		return fmt.Sprintf("https://%s.s3.%s.amazonaws.com/%s", b.name, b.region, escapeKey(key))
	}
	endpoint := cmp.Or(strings.TrimSuffix(b.endpoint, "/"), "https://s3."+b.region+".amazonaws.com")
	return strings.TrimSuffix(endpoint+"/"+b.name+"/"+escapeKey(key), "/")
}

func (b *bucket) sign(request *http.Request) error {
	const emptyBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855" // SHA-256
	if b.credentials == nil {
		return nil
	}
	credentials, err := b.credentials.Retrieve(request.Context())
	if err != nil {
		return err
	}
	if b.pays {
		request.Header.Set("X-Amz-Request-Payer", "requester")
	}
	request.Header.Set("X-Amz-Content-Sha256", emptyBody)
	return b.signer.SignHTTP(request.Context(), credentials, request, emptyBody, "s3", b.region, time.Now())
}

// explain passes on only the error's code, since the rest of the reply may repeat the key.
func (b *bucket) explain(r *refusal) string {
	var reply struct{ Code string }
	_ = xml.Unmarshal(r.body, &reply) // the status is enough
	cause := "check the address, AWS_REGION and AWS_ENDPOINT_URL"
	switch denied := r.status == http.StatusForbidden || r.status == http.StatusUnauthorized; {
	case reply.Code == "NoSuchBucket":
		cause = "there is no bucket " + b.name + "; check its name and AWS_ENDPOINT_URL"
	case r.status == http.StatusNotFound:
		cause = "it is missing; check its name"
	case reply.Code == "RequestTimeTooSkewed":
		cause = "this machine's clock is wrong; set it"
	case denied && b.credentials == nil:
		cause = "no AWS credentials were found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	case denied || strings.Contains(reply.Code, "Token"):
		cause = "the credentials are wrong or expired, or may not read this bucket; check AWS_PROFILE, or " +
			"AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
		if reply.Code == "AccessDenied" && !b.pays {
			cause += ". If the bucket charges its readers, --requester-pays agrees to that"
		}
	}
	if reply.Code == "" {
		return cause
	}
	return fmt.Sprintf("%.40s: %s", reply.Code, cause)
}

var bucketName = regexp.MustCompile(`^[\w][\w.-]*$`)

func (d *Dataset) listS3(ctx context.Context, source string) ([]*file, error) {
	name, pattern, _ := strings.Cut(source, "/")
	if !bucketName.MatchString(name) {
		return nil, errors.New("s3:// must be followed by a bucket's name, as in s3://bucket/prefix; credentials go " +
			"in the AWS variables or a profile")
	}
	b, err := findBucket(ctx, name)
	if err != nil {
		return nil, err
	}
	b.pays = d.client.RequesterPays
	root, store := "s3://"+name+"/", &store{authorize: b.sign, explain: b.explain}
	var entries []entry
	for token, more := "", true; more; {
		page, err := b.list(ctx, d.client, fixedStart(pattern), token)
		if err != nil {
			return nil, fmt.Errorf("cannot list %s%s: %w", root, pattern, store.explained(err))
		}
		for _, object := range page.Contents {
			entries = append(entries,
				entry{
					object.Key,
					&file{
						root + object.Key, formatOf(object.Key), object.Size,
						&location{b.address(object.Key), store, object.ETag},
					},
				})
		}
		listed(ctx, len(entries))
		if more = page.IsTruncated; more && (page.NextContinuationToken == "" || page.NextContinuationToken == token) {
			return nil,
				fmt.Errorf("cannot list %s%s: the server does not say where its listing goes on; name fewer "+
					"keys at once", root, pattern)
		}
		token = page.NextContinuationToken
	}
	return d.choose(entries, root, pattern)
}

type listPage struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	IsTruncated           bool
	NextContinuationToken string
	Contents              []struct {
		Key, ETag string
		Size      int64
	}
}

func (b *bucket) list(ctx context.Context, c *client, prefix, token string) (page listPage, err error) {
	query := url.Values{"list-type": {"2"}, "prefix": {prefix}}
	if token != "" {
		query.Set("continuation-token", token)
	}
	encoded := "?" + strings.ReplaceAll(query.Encode(), "+", "%20")
	text, _, err := c.getPage(ctx, b.address("")+encoded, b.sign)
	if refused, ok := errors.AsType[*refusal](err); ok {
		if region := refused.header.Get("X-Amz-Bucket-Region"); region != b.region && bucketName.MatchString(region) {
			b.region = region
			text, _, err = c.getPage(ctx, b.address("")+encoded, b.sign)
		}
	}
	if err == nil && xml.Unmarshal(text, &page) != nil {
		err = errors.New("the reply is no S3 listing; check AWS_ENDPOINT_URL")
	}
	return page, err
}
