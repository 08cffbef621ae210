package compare

import (
	"bytes"
	"testing"
)

func TestCopyingRGBLeavesOutEachFourthByte(t *testing.T) {
	var from, want []byte
	for n := byte(0); n < 60; n += 4 {
		from, want = append(from, n, n+1, n+2, 255), append(want, n, n+1, n+2)
		to := make([]byte, len(want)+1)
		if rest := copyRGB(to, from); len(rest) != 1 || rest[0] != 0 || !bytes.HasPrefix(to, want) {
			t.Fatalf("%v became %v", from, to)
		}
	}
}
