package redact

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Digest tells apart the commands that look alike once they are masked. It is slow to compute,
// and so short that a search for a secret finds a wrong one in every 16 million.
func Digest(arguments []string) string {
	const rounds, length = 100_000, 3
	// The length is valid.
	digest, _ := pbkdf2.Key(sha256.New, fmt.Sprintf("%q", arguments), []byte("feedtune command"), rounds, length)
	return hex.EncodeToString(digest)
}

// Fits reports whether masking could have made masked of arguments, by the rules of any release.
func Fits(masked, arguments []string) bool {
	return slices.EqualFunc(masked, arguments, func(shown, typed string) bool {
		if !strings.Contains(shown, Mask) {
			return shown == typed
		}
		fits, _ := regexp.MatchString(`(?s)^`+strings.ReplaceAll(regexp.QuoteMeta(shown), regexp.QuoteMeta(Mask), ".+")+
			`$`, typed)
		return fits
	})
}
