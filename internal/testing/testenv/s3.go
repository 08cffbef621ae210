package testenv

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// The credentials of the test's S3 server.
const (
	S3Key    = "tester"
	S3Secret = "planted-s3-secret"
)

// An S3 is a real SeaweedFS on loopback, which ends with the test.
type S3 struct{ Endpoint string }

// FreePort returns a port on loopback that was free a moment ago.
func FreePort(t testing.TB) int {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// StartS3 starts a server with one bucket, and points the AWS variables at it and at nothing else.
func StartS3(t testing.TB, bucket string) S3 {
	t.Helper()
	dir, port := t.TempDir(), FreePort(t)
	identities := fmt.Sprintf(`{"identities": [{"name": "t", "credentials": [{"accessKey": %q, "secretKey": %q}], `+
		`"actions": ["Admin", "Read", "Write", "List"]}]}`, S3Key, S3Secret)
	if err := os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600); err != nil {
		t.Fatal(err)
	}
	arguments := strings.Fields("server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false " +
		"-master.peers=none -master.volumeSizeLimitMB=64 -volume.max=32 " +
		"-s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock")
	for _, service := range []string{
		"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
		"s3.port.grpc",
	} {
		arguments = append(arguments, fmt.Sprintf("-%s=%d", service, FreePort(t)))
	}
	server := exec.CommandContext(t.Context(), Tool(t, "conda/bin/weed"),
		append(arguments, fmt.Sprint("-s3.port=", port))...)
	server.Dir, server.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	s := S3{fmt.Sprint("http://127.0.0.1:", port)}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // which brings it back afterwards
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": s.Endpoint, "AWS_ACCESS_KEY_ID": S3Key, "AWS_SECRET_ACCESS_KEY": S3Secret,
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_CONFIG_FILE":             filepath.Join(dir, "config"),
		"AWS_SHARED_CREDENTIALS_FILE": filepath.Join(dir, "credentials"),
	} {
		t.Setenv(name, value)
	}
	var err error
	for range 600 {
		// The gateway makes buckets before the volume server, which stores the objects, has joined.
		_ = s.send(t, http.MethodPut, bucket, nil)
		if err = errors.Join(s.send(t, http.MethodPut, bucket+"/ready", make([]byte, 1<<16)),
			s.send(t, http.MethodDelete, bucket+"/ready", nil)); err == nil {
			return s
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Fatalf("SeaweedFS did not start: %v", err)
	return s
}

// Put stores an object at "bucket/key", whose special characters must be escaped.
func (s S3) Put(t testing.TB, path string, content []byte) {
	t.Helper()
	if err := s.send(t, http.MethodPut, path, content); err != nil {
		t.Fatal(err)
	}
}

func (s S3) send(t testing.TB, method, path string, content []byte) error {
	request, err := http.NewRequestWithContext(t.Context(), method, s.Endpoint+"/"+path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	request.Close = true
	request.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(t.Context(), aws.Credentials{AccessKeyID: S3Key, SecretAccessKey: S3Secret}, request,
		"UNSIGNED-PAYLOAD", "s3", "us-east-1", time.Now()); err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return nil
}
