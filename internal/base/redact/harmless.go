package redact

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// longestName is the most characters of a harmless name, such as bert-base-uncased, outside a path.
	longestName = 24
	// held stands for a Mask while a word is examined. No argument can hold it.
	held      = "\x00"
	shortWord = `(\p{Ll}{1,14}|[A-Z]{1,10}|[a-z]{0,8}([A-Z]{1,5}[a-z]{2,12}){1,4}[A-Z]{0,4}|\p{Lo}+)`
)

var (
	token = regexp.MustCompile(`[\pL\pN]+`)
	// plainToken is a short word, a number, or both, as in adamw, ResNet50, yolo11n, 8x7b and wav2vec2.
	plainToken = regexp.MustCompile(`^(` + shortWord + `?(\d{1,10}|\d{1,4}[a-zA-Z])?` +
		`|\d{1,10}[a-zA-Z]{1,3}|\d{1,4}[a-z]\d{1,4}[a-zA-Z]?|[A-Z]?[a-z]{3,5}2[A-Z]?[a-z]{2,5}\d?)$`)
	variable   = regexp.MustCompile(`^[A-Z_]+$`)
	plainSigns = regexp.MustCompile(`^[\pL\pN\x00_./,:+~*<>{}\[\]()-]*$`)
	// A colon may precede a port, or the function of a module. After a bare word it may precede a password.
	userAndPassword = regexp.MustCompile(`^[^./:]+:.*[^\d:]`)
	placeholder     = regexp.MustCompile(`\{[^{}]*\}`)
	address         = regexp.MustCompile(`^(\w+://(?:\x00@)?[^/?#]*)([^?#]*)(\?\x00)?$`)
	// A path may also hold these, as in name@revision and year=2020.
	pathSigns = strings.NewReplacer("@", "/", "=", "/", "%20", "/")
	// field is one word of a shell's script, a program or JSON.
	field = regexp.MustCompile("[^\\s'\"`;|&(),\\\\]+")
)

// Arguments returns a command line that shows only the values that are plainly harmless: numbers, short
// words and paths that exist. From then on Text masks the others wherever they appear.
func Arguments(arguments []string) []string { return ArgumentsIn(".", arguments) }

// ArgumentsIn is Arguments for a command that runs in that folder.
func ArgumentsIn(folder string, arguments []string) []string {
	masker := masker{remember: remember, exists: func(path string) bool {
		if !filepath.IsAbs(path) {
			path = filepath.Join(folder, path)
		}
		_, err := os.Lstat(path)
		return err == nil
	}}
	return masker.words(arguments)
}

// MayHide reports whether Arguments could mask any of them, whichever files exist.
func MayHide(arguments []string) bool {
	masked := masker{remember: func(string) {}, exists: func(string) bool { return false }}.words(arguments)
	return slices.ContainsFunc(masked, func(word string) bool { return strings.Contains(word, Mask) })
}

type masker struct {
	exists   func(path string) bool
	remember func(secret string)
}

func (m masker) words(arguments []string) []string {
	masked := Named(arguments)
	for i, word := range masked {
		word = strings.ReplaceAll(word, Mask, held)
		switch {
		case m.exists(arguments[i]):
			word = arguments[i]
		case i > 0 && arguments[i-1] == "-p" && !isNumber(word) && !strings.ContainsAny(word, "/{"):
			// As many clients take it.
			word = m.mask(word)
		case strings.ContainsAny(word, " \t\n") || strings.Contains(word, `":`) || strings.Contains(word, `':`):
			word = m.text(word)
		default:
			word = m.pair(word)
		}
		masked[i] = strings.ReplaceAll(word, held, Mask)
	}
	return masked
}

func (m masker) text(word string) string {
	if name, value, _ := strings.Cut(word, "="); isPlain(name) && m.exists(value) {
		return word
	}
	// The pieces of a program are mostly no secrets, and a traceback needs them.
	inner := masker{exists: m.exists, remember: func(piece string) {
		if strings.ContainsAny(piece, "0123456789") {
			m.remember(piece)
		}
	}}
	return field.ReplaceAllStringFunc(word, func(piece string) string {
		if !token.MatchString(piece) {
			return piece
		}
		return inner.pair(piece)
	})
}

// pair takes a flag, a value, or both as in model.lr=0.1.
func (m masker) pair(word string) string {
	name, value, isPair := strings.Cut(word, "=")
	switch {
	case isPair && (isPlain(name) || variable.MatchString(name)) && !strings.Contains(name, "://"):
		return name + "=" + m.pair(value)
	case strings.HasPrefix(word, "--") && isPlain(word):
		return word
	}
	return m.value(word)
}

func (m masker) value(value string) string {
	if parts := address.FindStringSubmatch(value); parts != nil {
		return parts[1] + m.path(parts[2], func(string) bool { return false }) + parts[3]
	}
	if isNumber(value) || m.exists(value) {
		return value
	}
	if strings.Contains(value, "/") && !userAndPassword.MatchString(value) {
		return m.path(value, m.exists)
	}
	names := strings.FieldsFunc(placeholder.ReplaceAllString(value, ""), func(c rune) bool {
		return c == '.' || c == ','
	})
	isLong := slices.ContainsFunc(names, func(name string) bool { return len(name) > longestName })
	if isLong || !isPlain(value) || userAndPassword.MatchString(value) {
		return m.mask(value)
	}
	return value
}

// path masks all from the first part that is neither plain nor there.
func (m masker) path(path string, exists func(string) bool) string {
	start := 0
	for part := range strings.SplitAfterSeq(path, "/") {
		if !isPlain(pathSigns.Replace(part)) && !exists(path[:start+len(part)]) {
			m.remember(path[start:])
			return path[:start] + held
		}
		start += len(part)
	}
	return path
}

func (m masker) mask(value string) string {
	m.remember(value)
	if _, password, isPair := strings.Cut(value, ":"); isPair {
		m.remember(password)
	}
	return held
}

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return err == nil && (strings.Contains(text, ".") || isPlain(text))
}

func isPlain(text string) bool {
	isOdd := func(token string) bool { return !plainToken.MatchString(token) }
	return plainSigns.MatchString(text) && !slices.ContainsFunc(token.FindAllString(text, -1), isOdd)
}

var (
	webAddress = regexp.MustCompile(`https?://[^\s'"<>)]+`)
	// A long token stands alone, and so is no part of a file's name.
	longToken = regexp.MustCompile(`(^|[\s'"=(]|: )([\w+-]{20,})($|[\s'",)]|\.\s|\.$)`)
	urlToken  = regexp.MustCompile(`[\w-]{20,}`)
	digits    = regexp.MustCompile(`\d+`)
)

// withoutRandomTokens masks what no person would choose as a name, alone or in a URL.
func withoutRandomTokens(text string) string {
	unless := func(word string) string {
		if len(digits.FindAllString(word, 3)) < 3 || isPlain(word) {
			return word
		}
		return Mask
	}
	text = webAddress.ReplaceAllStringFunc(text, func(url string) string {
		return urlToken.ReplaceAllStringFunc(url, unless)
	})
	return longToken.ReplaceAllStringFunc(text, func(found string) string {
		parts := longToken.FindStringSubmatch(found)
		return parts[1] + unless(parts[2]) + parts[3]
	})
}
