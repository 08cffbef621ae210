// Package retry reads what an HTTP reply says about trying again.
package retry

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// longestPause bounds what a server may ask for.
const longestPause = time.Hour

// IsPassing reports whether the same request may succeed later.
func IsPassing(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// The hub gives the seconds to its reset as in `RateLimit: "resolvers";r=0;t=240`.
var usedUp = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d+)`)

// Asked returns the pause that a refusal's headers ask for, or 0.
func Asked(header http.Header) time.Duration {
	asked := After(header.Get("Retry-After"))
	for _, limit := range usedUp.FindAllStringSubmatch(strings.Join(header.Values("RateLimit"), ","), -1) {
		asked = max(asked, After(limit[1]))
	}
	return asked
}

// After returns the pause that a Retry-After header asks for, in seconds or as a date, or 0.
func After(header string) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, longestPause.Seconds()) * float64(time.Second))
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(max(0, time.Until(date)), longestPause)
	}
	return 0
}
