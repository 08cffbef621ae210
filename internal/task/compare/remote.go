package compare

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"golang.org/x/sync/errgroup"

	"github.com/feedtune/feedtune/internal/base/redact"
	"github.com/feedtune/feedtune/internal/task/serve"
)

// connect starts the server of the mode Remote, or makes sure that the bucket can be listed.
func (w *Workspace) connect(ctx context.Context) error {
	if w.Conditions.Has(S3) {
		w.remote = strings.TrimSuffix(w.Conditions.Bucket, "/") + "/" + filepath.Base(w.dir)
		_, _, err := stored(ctx, w.remote+"/.none")
		return err
	}
	if !w.Conditions.Has(Remote) {
		return nil
	}
	server, err := serve.New(w.dir, w.Conditions.Link)
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	ready, ended := make(chan string), make(chan error, 1)
	go func() { ended <- server.Listen(serving, "0", func(url string) { ready <- url }) }()
	w.closers = append(w.closers, stop, func() { _ = server.Close() })
	select {
	case w.remote = <-ready:
	case err = <-ended:
	}
	return err
}

// publish returns where the libraries find one of the workspace's folders.
func (w *Workspace) publish(ctx context.Context, dir string) (location string, err error) {
	if w.remote == "" {
		return dir, nil
	}
	if location = w.remote + "/" + filepath.Base(dir); w.Conditions.Has(S3) {
		err = w.upload(ctx, dir, location)
	}
	return location, err
}

func splitAddress(address string) (bucket, prefix string) {
	bucket, prefix, _ = strings.Cut(strings.TrimPrefix(address, "s3://"), "/")
	return bucket, prefix
}

func explainS3(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("--s3: %s; check the bucket, and that your AWS settings let you list it and write to it",
		redact.Text(err.Error()))
}

// stored returns the size of each object under an address.
func stored(ctx context.Context, address string) (*s3.Client, map[string]int64, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}),
		config.WithDefaultRegion("us-east-1"))
	if err != nil {
		return nil, nil, explainS3(err)
	}
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		// For stores other than AWS.
		o.UsePathStyle, o.RequestChecksumCalculation = o.BaseEndpoint != nil, aws.RequestChecksumCalculationWhenRequired
	})
	bucket, prefix := splitAddress(address + "/")
	sizes := map[string]int64{}
	for pages := s3.NewListObjectsV2Paginator(client,
		&s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, nil, explainS3(err)
		}
		for _, object := range page.Contents {
			sizes[aws.ToString(object.Key)] = aws.ToInt64(object.Size)
		}
	}
	return client, sizes, nil
}

// upload leaves out the files that are there already.
func (w *Workspace) upload(ctx context.Context, dir, address string) error {
	client, sizes, err := stored(ctx, address)
	if err != nil {
		return err
	}
	bucket, prefix := splitAddress(address)
	var missing []string
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if size, has := sizes[path.Join(prefix, name)]; err == nil && (!has || size != info.Size()) {
			missing = append(missing, name)
		}
		return err
	}); err != nil {
		return err
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(16)
	progress := w.progressOf("Uploading to "+address, len(missing))
	for i := 0; i < len(missing) && running.Err() == nil; i++ {
		progress(i)
		group.Go(func() error {
			file, err := os.Open(filepath.Join(dir, missing[i]))
			if err != nil {
				return err
			}
			defer file.Close()
			_, err = client.PutObject(running,
				&s3.PutObjectInput{Bucket: &bucket, Key: aws.String(path.Join(prefix, missing[i])), Body: file})
			return explainS3(err)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
