package gateway

import (
	"github.com/maypok86/otter/v2"
	"github.com/segmentio/encoding/json"
)

// lastKnown keeps answers for when their service is down. They are written all the time and hardly ever read,
// so they are kept encoded: the garbage collector has to visit every string of a value, but not inside bytes.
type lastKnown[K comparable, V any] struct{ encoded *otter.Cache[K, []byte] }

func newLastKnown[K comparable, V any](size int) lastKnown[K, V] {
	return lastKnown[K, V]{otter.Must(&otter.Options[K, []byte]{MaximumSize: size})}
}

func (l lastKnown[K, V]) set(key K, value V) { l.encoded.Set(key, mustJSON(value)) }

func (l lastKnown[K, V]) get(key K) (value V, ok bool) {
	body, ok := l.encoded.GetIfPresent(key)
	ok = ok && json.Unmarshal(body, &value) == nil
	return value, ok
}
