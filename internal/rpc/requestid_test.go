package rpc

import (
	"regexp"
	"testing"
)

func FuzzARequestIDIsSafeInALog(f *testing.F) {
	safe := regexp.MustCompile(`^[-0-9A-Za-z]{1,64}$`)
	for _, seed := range []string{"", "abc-123", "a\nlevel=ERROR", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, offered string) {
		ctx, id := WithRequestID(t.Context(), offered)
		if !safe.MatchString(id) || RequestID(ctx) != id || safe.MatchString(offered) && id != offered {
			t.Errorf("%q became %q", offered, id)
		}
	})
}
