package testenv

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const kubeconfig = `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
"clusters": [{"name": "c", "cluster": {"server": %q, "insecure-skip-tls-verify": true}}],
"users": [{"name": "u", "user": {"token": %q}}]}`

// A Kubernetes is a real API server, scheduler and controller of Jobs on loopback. It has no kubelet, so no pod ever
// runs.
type Kubernetes struct {
	t             testing.TB
	server, token string
	client        *http.Client
}

// StartKubernetes starts one, which ends with the test.
func StartKubernetes(t testing.TB) *Kubernetes {
	t.Helper()
	programs, dir, port := filepath.Dir(Tool(t, "conda/bin/kube-apiserver")), t.TempDir(), FreePort(t)
	k := &Kubernetes{t, fmt.Sprint("https://127.0.0.1:", port), rand.Text(),
		// It signs its own certificate.
		&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	err = errors.Join(err,
		os.WriteFile(dir+"/key",
			pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600),
		os.WriteFile(dir+"/tokens", []byte(k.token+",test,1,system:masters\n"), 0o600),
		os.WriteFile(dir+"/config", fmt.Appendf(nil, kubeconfig, k.server, k.token), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	start := func(format string, arguments ...any) {
		words := strings.Fields(fmt.Sprintf(format, arguments...))
		daemon := exec.CommandContext(t.Context(), filepath.Join(programs, words[0]), words[1:]...)
		daemon.Dir = dir
		if err := daemon.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = daemon.Wait() })
	}
	store := fmt.Sprint("http://127.0.0.1:", FreePort(t))
	start("etcd --data-dir=etcd --listen-client-urls=%s --advertise-client-urls=%[1]s "+
		"--listen-peer-urls=http://127.0.0.1:%d", store, FreePort(t))
	start("kube-apiserver --etcd-servers=%s --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "+
		"--endpoint-reconciler-type=none --secure-port=%d "+
		"--cert-dir=. --token-auth-file=tokens --service-account-issuer=test --service-account-key-file=key "+
		"--service-account-signing-key-file=key "+
		"--service-cluster-ip-range=10.0.0.0/24 --disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		store, port)
	k.Await("/api/v1/namespaces/default", `"Active"`)
	start("kube-scheduler --kubeconfig=config --secure-port=0 --leader-elect=false")
	start("kube-controller-manager --kubeconfig=config --secure-port=0 --leader-elect=false " +
		"--controllers=job-controller")
	return k
}

func (k *Kubernetes) request(method, path string, body []byte) (string, error) {
	request, err := http.NewRequestWithContext(k.t.Context(), method, k.server+path, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + k.token}, "Content-Type": {"application/yaml"}}
	response, err := k.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		err = errors.New(string(text))
	}
	return string(text), err
}

// Create posts a YAML document, in which an unknown field is an error.
func (k *Kubernetes) Create(path, document string) error {
	_, err := k.request(http.MethodPost, path+"?fieldValidation=Strict", []byte(document))
	return err
}

// Await waits until the JSON at a path holds a text.
func (k *Kubernetes) Await(path, want string) {
	k.t.Helper()
	var text string
	var err error
	for began := time.Now(); time.Since(began) < 3*time.Minute; time.Sleep(200 * time.Millisecond) {
		if text, err = k.request(http.MethodGet, path, nil); err == nil && strings.Contains(text, want) {
			return
		}
	}
	k.t.Fatalf("%s never held %s: %v: %s", path, want, err, text)
}
