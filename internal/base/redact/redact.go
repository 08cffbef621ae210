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

// Shorter values under a name that only suggests a secret are settings, such as "1" or "image".
const minSecretLength = 8

// How the names of secrets end, whatever comes before: PGPASSWORD, hfToken, wandb_key.
const (
	sureName = `(?:passw(?:or)?d|passphrase|secret|[_-]pwd?|(?:hf|hub|auth|access|api|session|refresh)[_.-]?token|` +
		`(?:api|access|secret|private|auth|account|license|wandb|comet|openai)[_.-]?key(?:_id)?)`
	likelyName = `(?:token|signature|\bsig)`
)

var (
	sureFlag   = regexp.MustCompile(`(?i)` + sureName + `$`)
	likelyFlag = regexp.MustCompile(`(?i:token|(^|[_.-])(key|pass|auth|credentials?))$|[a-z]Key$`)
	// A variable may go on after the word, as in TOKEN_FOR_CI.
	secretVariable = regexp.MustCompile(`(?i)(` + sureName +
		`|token|(^|[_-])(credentials?|signature|sas|pat|pass|connection_string|key))($|[_-])`)
	// A switch such as --use_auth_token takes these.
	noSecret = regexp.MustCompile(`(?i)^(true|false|none|null|yes|no|0|1|-.*|\[redacted.*)$`)
)

// In each of these, the second group is the secret.
var named = []*regexp.Regexp{
	regexp.MustCompile(`(?i)((?:^|\s)--?[\w.-]*` + sureName + `\s+['"]?)([^\s'"]+)`),
	regexp.MustCompile(`(?i)((?:^|\s)--?[\w.-]*token\s+['"]?)([^\s'"]{8,})`),
	regexp.MustCompile(`(?i)(\b(?:authorization:\s*token|x-[\w-]*(?:key|token):|cookie:)\s*)([^\s'"]{8,})`),
	regexp.MustCompile(`(?i)(` + sureName + `\\?['"]?\s*[=:]\s*\\?['"])((?:[^'"\\\n]|\\[^'"\n])+)`),
	regexp.MustCompile(`(?i)(` + sureName + `['"]?=)([^\s'",)]+)`),
	regexp.MustCompile(`(?i)(` + sureName + `: +)([^\s'",)]{8,})`),
	regexp.MustCompile(`(?i)(` + likelyName + `\\?['"]?(?:=|\s*[=:]\s*\\?['"]))([^\s'",)\\]{8,})`),
	regexp.MustCompile(`(['"](?:(?i:(?:[\w.-]*[_.-])?key)|\w+Key)\\?['"]\s*:\s*\\?['"])([^\s'"\\]{8,})`),
}

var rules = []struct {
	pattern *regexp.Regexp
	with    string
}{
	// A password may hold a slash or an @ that was never escaped.
	{regexp.MustCompile(`(://)([^/\s:'"]*:[^\s'"]*|[^/\s'"]+)@`), "${1}" + Mask + "@"},
	// Any part of a query can be the signature, and HTTP clients often print only the path.
	{regexp.MustCompile(`(/[^\s'"?]*\?)[\w.%-]+=[^\s'"<>)]*`), "${1}" + Mask},
	{regexp.MustCompile(`(?i)\b(bearer|basic)\s+[\w.~+/=-]{16,}`), "${1} " + Mask},
	{regexp.MustCompile(
		`\b(hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|sk-[\w-]{20,}|(AKIA|ASIA)[A-Z0-9]{16})`), Mask},
	{regexp.MustCompile(`\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}|\b(AIza[\w-]{35}|ya29\.[\w-]{20,}|glpat-[\w-]{20,}|` +
		`xox[abp]-[\w-]{20,})`), Mask},
	{regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)`), Mask},
}

// Text masks the values of secret environment variables, the credentials and
// queries of URLs, well-known kinds of token, and any other that looks random.
func Text(text string) string {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if len(value) >= minSecretLength && strings.Contains(text, value) && secretVariable.MatchString(name) {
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
	for _, pattern := range named {
		text = pattern.ReplaceAllStringFunc(text, func(pair string) string {
			if parts := pattern.FindStringSubmatch(pair); parts != nil && !noSecret.MatchString(parts[2]) {
				return parts[1] + Mask
			}
			return pair
		})
	}
	return withoutRandomTokens(text)
}

// Named returns a command line without the values that are known to be secrets, such as one that follows
// --token. From then on Text masks those wherever they appear. What is stored needs Arguments.
func Named(arguments []string) []string {
	var masked []string
	for i, argument := range arguments {
		flag := arguments[max(0, i-1)]
		name, value, paired := strings.Cut(argument, "=")
		switch {
		case paired && isSecret(name, value):
			remember(value)
			argument = name + "=" + Mask
		case i > 0 && strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=") && isSecret(flag, argument):
			remember(argument)
			argument = Mask
		}
		for _, found := range secretInURL.FindAllStringSubmatch(argument, -1) {
			remember(found[1] + found[2])
		}
		for _, pattern := range named {
			for _, found := range pattern.FindAllStringSubmatch(argument, -1) {
				if !noSecret.MatchString(found[2]) {
					remember(found[2])
				}
			}
		}
		masked = append(masked, Text(argument))
	}
	return masked
}

func isSecret(name, value string) bool {
	if len(value) >= minSecretLength && !strings.HasPrefix(value, "--") {
		return sureFlag.MatchString(name) || likelyFlag.MatchString(name)
	}
	return value != "" && sureFlag.MatchString(name) && !noSecret.MatchString(value)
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

var secretInURL = regexp.MustCompile(
	`(?i)://[^/\s:@]*:(\S+)@|[?&][\w-]*(?:sig|signature|token|key|credential)=([^&\s'"]+)`)

var literal = regexp.MustCompile(`"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?`)

// Code masks a line of source code. Only its short literals stay, such as a column's name, and none does on a line that
// speaks of a secret.
func Code(line string) string {
	isSecret := secretCode.MatchString(line)
	return Text(literal.ReplaceAllStringFunc(line, func(text string) string {
		if !isSecret && shortLiteral.MatchString(text) {
			return text
		}
		return `"` + Mask + `"`
	}))
}

var (
	secretCode   = regexp.MustCompile(`(?i)passw|secret|credential|auth|login|connect|(api|access)_?key|token([^is]|$)`)
	shortLiteral = regexp.MustCompile(`^.([A-Z]{1,8}|[a-z_ ./{}%,*-]{0,24}\d?\d?[a-z./{}]{0,8}).$`)
)
