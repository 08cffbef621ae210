// Package redact removes tokens, keys and URL signatures from text that is
// about to be stored or shown.
package redact

import (
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
)

// Mask stands in for each secret.
const Mask = "[redacted]"

// Shorter values of secret variables are flags such as "1" or "true".
const minSecretLength = 8

var secretName = regexp.MustCompile(`(?i)(^|[_-])(token|secret|passw(or)?d|passphrase|credentials?|signature|sas|pat|connection_string|(api|access|private)?_?key(_id)?)($|[_-])`)

var rules = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`(://)[^/\s@'"]+@`), "${1}" + Mask + "@"},
	// Any part of a query can be the signature, and HTTP clients often print only the path.
	{regexp.MustCompile(`(/[^\s'"?]*\?)[\w.%-]+=[^\s'"<>)]*`), "${1}" + Mask},
	{regexp.MustCompile(`(?i)\b(bearer|basic)\s+[\w.~+/=-]{16,}`), "${1} " + Mask},
	{regexp.MustCompile(`\b(hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|sk-[\w-]{20,}|(AKIA|ASIA)[A-Z0-9]{16})`), Mask},
	{regexp.MustCompile(`\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}|\b(AIza[\w-]{35}|ya29\.[\w-]{20,}|glpat-[\w-]{20,}|xox[abp]-[\w-]{20,})`), Mask},
	{regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)`), Mask},
	{regexp.MustCompile(`(?i)((?:^|\s)--?[\w-]*(?:token|secret|passw(?:or)?d|(?:api|access)[_-]?key)\s+['"]?)[^\s'"\[-][^\s'"]{7,}`), "${1}" + Mask},
	{regexp.MustCompile(`(?i)(\b(?:authorization:\s*token|x-[\w-]*(?:key|token):|cookie:)\s*)[^\s'"]{8,}`), "${1}" + Mask},
	{regexp.MustCompile(`(?i)((?:signature|\bsig|token|secret|passw(?:or)?d|(?:api|access)[_-]?key)['"]?(?:=|\s*[=:]\s*['"]))[^\s'",)]{8,}`), "${1}" + Mask},
}

// Text masks the values of secret environment variables, the credentials and
// queries of URLs, and well-known kinds of token.
func Text(text string) string {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if len(value) >= minSecretLength && strings.Contains(text, value) && secretName.MatchString(name) {
			text = strings.ReplaceAll(text, value, Mask)
		}
	}
	given.Range(func(secret, _ any) bool {
		text = strings.ReplaceAll(text, secret.(string), Mask)
		return true
	})
	for _, rule := range rules {
		text = rule.pattern.ReplaceAllString(text, rule.with)
	}
	return text
}

// Arguments returns a command line with its secrets masked, those that follow
// a flag such as --token too. From then on Text masks those secrets wherever they appear.
func Arguments(arguments []string) []string {
	var masked []string
	for i, argument := range arguments {
		flag := arguments[max(0, i-1)]
		name, value, paired := strings.Cut(argument, "=")
		switch {
		case paired && len(value) >= minSecretLength && secretFlag.MatchString(name):
			remember(value)
			argument = name + "=" + Mask
		case i > 0 && strings.HasPrefix(flag, "-") && secretFlag.MatchString(flag) && len(argument) >= minSecretLength:
			remember(argument)
			argument = Mask
		}
		for _, found := range secretInURL.FindAllStringSubmatch(argument, -1) {
			remember(found[1] + found[2])
		}
		masked = append(masked, Text(argument))
	}
	return masked
}

// given holds the secrets of the command lines so far, since a program may print one bare.
var given sync.Map

func remember(secret string) {
	decoded, _ := url.QueryUnescape(secret)
	for _, form := range []string{secret, decoded} {
		if len(form) >= minSecretLength && !strings.Contains(Mask, form) {
			given.Store(form, true)
		}
	}
}

var secretInURL = regexp.MustCompile(`(?i)://[^/\s:@]*:([^/\s@]+)@|[?&][\w-]*(?:sig|signature|token|key|credential)=([^&\s'"]+)`)

var secretFlag = regexp.MustCompile(`(?i)(^|[_.-])(token|secret|passw(or)?d|key)$`)
