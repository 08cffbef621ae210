package redact

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestSecretsAreMaskedAndTheRestIsKept(t *testing.T) {
	t.Setenv("MY_API_KEY", "planted-in-env")
	t.Setenv("TOKENIZERS_PARALLELISM", "not-a-secret")
	for text, want := range map[string]string{
		"key planted-in-env refused":                                   "key [redacted] refused",
		"https://user:pw@host/a":                                       "https://[redacted]@host/a",
		"GET 'https://h/a.tar?sv=1&sig=abc%3D' failed":                 "GET 'https://h/a.tar?[redacted]' failed",
		"Max retries with url: /a.tar?Signature=abc (x)":               "Max retries with url: /a.tar?[redacted] (x)",
		"Authorization: Bearer abcdefghijklmnop.q":                     "Authorization: Bearer [redacted]",
		"login(hf_abcdefghijklmnopqrstuvwxyz)":                         "login([redacted])",
		`Client(api_key = "0123456789")`:                               `Client(api_key = "[redacted]")`,
		"sh -c 'get --api-key 0123456789 x'":                           "sh -c 'get --api-key [redacted] x'",
		"X-Api-Key: 0123456789":                                        "X-Api-Key: [redacted]",
		"got eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.abcdefghij":          "got [redacted]",
		"-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----!": "[redacted]!",
		"--pad-token <pad> --max-token 12":                             "",
		"token = tokenizer.encode(text)":                               "",
		"not-a-secret in /data/what?":                                  "",
		"max_token=1024,2048":                                          "",
	} {
		if want == "" {
			want = text
		}
		if got := Text(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestArgumentsAfterASecretFlagAreMasked(t *testing.T) {
	got := Arguments([]string{
		"train.py", "--hub_token", "0123456789", "wandb.key=0123456789", "--tokenizer", "bert-base-cased", "--key",
		"image",
	})
	want := "train.py --hub_token [redacted] wandb.key=[redacted] --tokenizer bert-base-cased --key image"
	if strings.Join(got, " ") != want {
		t.Errorf("got %v", got)
	}
}

func TestEveryUsualSpellingOfASecretIsMasked(t *testing.T) {
	names := strings.Fields("apikey apiKey API_KEY api-key hfToken HF_TOKEN hftoken PGPASSWORD dbPassword db.passwd " +
		"MYSQL_PWD client_secret secretKey wandb_key AWS_SECRET_ACCESS_KEY")
	forms := []string{
		"--%s|%s", "--%s=%s", "%s=%s", `{"%s": "%s"}`, `--c={'a': {'%s':'%s'}}`, `{\"%s\": \"%s\"}`,
		"sh -c 'x --%s %s'", "%s='%s' train",
	}
	for i, name := range names {
		for j, form := range forms {
			for _, secret := range []string{fmt.Sprint("long-", i, "-planted-", j), "zq7"} {
				masked := Arguments(strings.Split(fmt.Sprintf(form, name, secret), "|"))
				if got := strings.Join(masked, " "); strings.Contains(got, secret) || !strings.Contains(got, name) ||
					!slices.Equal(Arguments(masked), masked) {
					t.Errorf("got %s", got)
				}
			}
		}
		t.Setenv(name, fmt.Sprint("in-variable-", i, "."))
		if got := Text("bad login " + os.Getenv(name)); got != "bad login "+Mask {
			t.Errorf("$%s: got %s", name, got)
		}
	}
	if got := Arguments([]string{
		`{"key": "planted-bare", "storeKey": "planted-camel", "monkey": "capuchin"}`,
	}); got[0] != `{"key": "[redacted]", "storeKey": "[redacted]", "monkey": "capuchin"}` {
		t.Error(got)
	}
	plain := strings.Fields("--use_auth_token True --no-password --lr 1 --max_tokens 100000000 --keyword " +
		"something-long password=None PWD=/home/someone")
	if got := Arguments(plain); !slices.Equal(got, plain) {
		t.Error(got)
	}
}

func TestASecretOfTheCommandLineIsMaskedWhenItIsPrintedBare(t *testing.T) {
	Arguments([]string{
		"--token", "first-planted", "https://u:second-planted@h/a?v=12345678&X-Amz-Signature=third%2Fplanted",
	})
	if got := Text("first-planted second-planted third/planted 12345678"); got != "[redacted] [redacted] [redacted] "+
		"12345678" {
		t.Error(got)
	}
}

func FuzzASignatureNeverSurvives(f *testing.F) {
	f.Add("cannot open", "for reading")
	f.Fuzz(func(t *testing.T, before, after string) {
		const signature = "0ddba11c0ffee"
		if got := Text(before + " https://host/a.tar?sig=" + signature + " " + after); strings.Contains(got,
			signature) && !strings.Contains(before+after, signature) {
			t.Error(got)
		}
	})
}
