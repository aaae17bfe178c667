package search

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/blevesearch/bleve/v2/search/query"
	"github.com/maypok86/otter/v2"

	"github.com/watertight-shop/watertight/internal/api"
)

// An index is the catalogue's words at one moment. It never changes, so a search takes no lock,
// and its cache of results goes when it does.
type index struct {
	shards     []*shard // the renamed products first, then the catalogue in order of id
	renamed    map[api.ProductID]bool
	vocabulary vocabulary
	results    *otter.Cache[question, []api.ProductID]
}

// A question is a query with its spelling evened out.
type question struct {
	terms string
	limit int
}

func newIndex(renamed *shard, catalogue []*shard) *index {
	x := &index{
		shards:  append([]*shard{renamed}, catalogue...),
		renamed: map[api.ProductID]bool{},
		results: otter.Must(&otter.Options[question, []api.ProductID]{MaximumSize: cachedQueries}),
	}
	for _, h := range renamed.hits {
		x.renamed[h.id] = true
	}
	x.vocabulary = newVocabulary(x.shards)
	return x
}

// search returns the ids of the best matches, which the caller must not change.
func (x *index) search(ctx context.Context, query string, limit int) ([]api.ProductID, error) {
	terms := queryTerms(query)
	q := question{strings.Join(terms, " "), limit}
	if ids, ok := x.results.GetIfPresent(q); ok {
		return ids, nil
	}
	ids, err := x.answer(ctx, terms, limit)
	if err == nil {
		x.results.Set(q, ids)
	}
	return ids, err
}

// answer reads a query ever more freely, and stops as soon as it has enough. Most queries stop at the first step.
func (x *index) answer(ctx context.Context, terms []string, limit int) ([]api.ProductID, error) {
	exact, wide := make([]word, len(terms)), make([]word, len(terms))
	for i, term := range terms {
		exact[i] = x.vocabulary.exact(term)
	}
	ids, err := x.extend(ctx, nil, exact, limit)
	if err != nil || len(ids) == limit {
		return ids, err
	}

	for i, term := range terms {
		wide[i] = x.vocabulary.wide(term, i == len(terms)-1)
	}
	if !slices.EqualFunc(exact, wide, slices.Equal) {
		ids, err = x.extend(ctx, ids, wide, limit)
	}

	// Nothing has all the words. Do without those that nothing has, and then without all but
	// the last few, which tend to say what the thing is.
	known := slices.DeleteFunc(wide, func(w word) bool { return len(w) == 0 })
	tried := len(terms)
	for _, keep := range []int{len(known), 2, 1} {
		if err == nil && len(ids) == 0 && keep < tried && keep <= len(known) {
			ids, err = x.extend(ctx, ids, known[len(known)-keep:], limit)
			tried = keep
		}
	}
	return ids, err
}

// extend adds the best products that have all the words to ids, up to limit.
func (x *index) extend(ctx context.Context, ids []api.ProductID, words []word, limit int) ([]api.ProductID, error) {
	if len(words) == 0 || x.vocabulary.meet(words).inText == 0 {
		return ids, nil
	}
	inName, inText, err := x.candidates(ctx, words, limit)
	for _, hits := range [][]hit{inName, inText} {
		// Every hit has each word, so all that a score could add is that a shorter name is a closer match.
		slices.SortFunc(hits, func(a, b hit) int { return cmp.Or(a.nameTerms-b.nameTerms, int(a.id-b.id)) })
		for _, h := range hits {
			if len(ids) < limit && !slices.Contains(ids, h.id) {
				ids = append(ids, h.id)
			}
		}
	}
	return ids, err
}

// candidates returns products with the words in their name, and products with them anywhere. It goes through
// the shards only until it has enough, so a common word costs no more in a large catalogue than in a small one.
func (x *index) candidates(ctx context.Context, words []word, enough int) (inName, inText []hit, err error) {
	name, text, couldBeName := allOf(nameField, words), allOf(textField, words), x.vocabulary.meet(words).inName != 0
	for _, s := range x.shards {
		if len(inText) < enough {
			hits, err := x.match(ctx, s, text)
			if err != nil {
				return nil, nil, err
			}
			if len(hits) == 0 {
				continue
			}
			inText = append(inText, hits...)
		}
		// A name that is just these words beats all others, so it is looked for to the end.
		if couldBeName && (len(inName) < enough || s.shortest <= len(words)) {
			hits, err := x.match(ctx, s, name)
			if err != nil {
				return nil, nil, err
			}
			inName = append(inName, hits...)
		}
	}
	if len(inName) >= enough {
		inText = nil
	}
	return inName, inText, nil
}

// match searches one shard. What the catalogue's shards know of a renamed product is out of date.
func (x *index) match(ctx context.Context, s *shard, q query.Query) ([]hit, error) {
	if err := ctx.Err(); err != nil || len(s.hits) == 0 {
		return nil, err
	}
	hits, err := s.match(ctx, q)
	if s != x.shards[0] {
		hits = slices.DeleteFunc(hits, func(h hit) bool { return x.renamed[h.id] })
	}
	return hits, err
}
