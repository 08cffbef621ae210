// Package retry reads what an HTTP reply says about trying again.
package retry

import (
	"net/http"
	"strconv"
	"time"
)

// longestPause bounds what a server may ask for.
const longestPause = time.Hour

// IsPassing reports whether the same request may succeed later.
func IsPassing(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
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
