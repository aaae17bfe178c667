package recommendation

import (
	"context"
	"hash/crc32"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"github.com/watertight-shop/watertight/internal/api"
)

const (
	// wordsWeight is the share of a score that names decide. Prices decide the rest.
	wordsWeight = 0.75
	// checkEvery is how many products are compared between looks at the deadline.
	checkEvery = 2048
	// wordBits is more than any category has words. Past that, words share bits.
	wordBits = 256
)

// An item is what is compared of a product: a bit for each word of its name, and its price.
type item struct {
	words [wordBits / 64]uint64
	count int32 // of the bits that are set
	price float32
}

// likeness is 0 for products whose names share no word, and 1 for the same words at the same price.
// It weighs the Jaccard index of the words with the ratio of the prices.
func (a *item) likeness(b *item) float32 {
	shared := int32(bits.OnesCount64(a.words[0]&b.words[0]) + bits.OnesCount64(a.words[1]&b.words[1]) +
		bits.OnesCount64(a.words[2]&b.words[2]) + bits.OnesCount64(a.words[3]&b.words[3]))
	if shared == 0 {
		return 0
	}
	words := float32(shared) / float32(a.count+b.count-shared)
	return wordsWeight*words + (1-wordsWeight)*min(a.price, b.price)/max(a.price, b.price)
}

// A shelf is one category. Its items lie side by side in memory, which is what makes a scan of them quick.
type shelf struct {
	items []item
	bits  map[string]uint32
}

func (s *shelf) describe(p api.Product) item {
	it := item{price: float32(p.PriceCents)}
	for word := range strings.FieldsSeq(strings.ToLower(p.Name)) {
		bit := s.bit(word)
		it.words[bit/64] |= 1 << (bit % 64)
	}
	for _, w := range it.words {
		it.count += int32(bits.OnesCount64(w))
	}
	return it
}

func (s *shelf) bit(word string) uint32 {
	if bit, ok := s.bits[word]; ok {
		return bit
	}
	if len(s.bits) == wordBits {
		return crc32.ChecksumIEEE([]byte(word)) % wordBits
	}
	bit := uint32(len(s.bits))
	s.bits[word] = bit
	return bit
}

// shelves holds the whole catalogue, as a follower of its mirror.
type shelves struct {
	mu  sync.RWMutex
	all map[string]*shelf
}

func newShelves() *shelves {
	s := &shelves{all: map[string]*shelf{}}
	for _, category := range api.Categories {
		s.all[category] = &shelf{bits: map[string]uint32{}}
	}
	return s
}

// locate returns a product's shelf and its place there. The categories take turns by id.
func (s *shelves) locate(id api.ProductID) (*shelf, int) {
	return s.all[api.CategoryOf(id)], int(id-api.FirstProduct) / len(api.Categories)
}

// Add shelves new products.
func (s *shelves) Add(_ context.Context, products []api.Product) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range products {
		shelf, _ := s.locate(p.ID)
		shelf.items = append(shelf.items, shelf.describe(p))
	}
}

// CaughtUp has nothing left to do.
func (s *shelves) CaughtUp(context.Context) error { return nil }

// Change replaces a product.
func (s *shelves) Change(p api.Product, _ string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shelf, place := s.locate(p.ID)
	shelf.items[place] = shelf.describe(p)
}

// similar compares a product with every other in its category, and returns the most alike.
func (s *shelves) similar(ctx context.Context, id api.ProductID) ([]api.ProductID, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	shelf, place := s.locate(id)
	if id < api.FirstProduct || place >= len(shelf.items) {
		return nil, api.Errorf(api.NotFound, "there is no product %d", id)
	}

	var best []api.ProductID
	var scores []float32
	worst, target := float32(-1), &shelf.items[place]
	for i := range shelf.items {
		if i%checkEvery == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		score := target.likeness(&shelf.items[i])
		if score <= worst || i == place {
			continue
		}
		at := len(scores)
		for at > 0 && scores[at-1] < score {
			at--
		}
		best = slices.Insert(best, at, id+api.ProductID((i-place)*len(api.Categories)))
		scores = slices.Insert(scores, at, score)
		if len(best) >= slots {
			best, scores, worst = best[:slots], scores[:slots], scores[slots-1]
		}
	}
	return best, nil
}
