package search

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/document"
	"github.com/blevesearch/bleve/v2/index/scorch"
	"github.com/blevesearch/bleve/v2/search"
	"github.com/blevesearch/bleve/v2/search/query"
	bleveindex "github.com/blevesearch/bleve_index_api"

	"github.com/watertight-shop/watertight/internal/api"
)

// The fields of a product.
const (
	nameField = "name"
	textField = "text" // its name, category and description
)

// A shard is a bleve index of some of the products. It never changes once it is built: in memory,
// bleve does not merge its segments, so each update would slow down every later search.
type shard struct {
	reader   bleveindex.IndexReader
	hits     []hit // by bleve's document number
	terms    map[string]spread
	shortest int // the fewest terms in any name
}

// A hit is a product, and what it is ranked by.
type hit struct {
	id        api.ProductID
	nameTerms int
}

func buildShard(products []api.Product) (*shard, error) {
	s := &shard{hits: make([]hit, len(products)), terms: map[string]spread{}, shortest: math.MaxInt}
	batch, hits := bleveindex.NewBatch(), map[string]hit{}
	for _, p := range products {
		name := productAnalyzer.Analyze([]byte(p.Name))
		text := slices.Concat(name, productAnalyzer.Analyze([]byte(p.Category+" "+p.Description)))
		category := uint64(1) << slices.Index(api.Categories, api.CategoryOf(p.ID))
		s.learn(name, spread{inName: category})
		s.learn(text, spread{inText: category})
		s.shortest = min(s.shortest, len(name))

		doc := document.NewDocument(strconv.FormatInt(int64(p.ID), 10))
		batch.Update(doc.AddField(newField(nameField, name)).AddField(newField(textField, text)))
		hits[doc.ID()] = hit{p.ID, len(name)}
	}
	var err error
	if s.reader, err = indexInMemory(batch); err != nil {
		return nil, fmt.Errorf("index products: %w", err)
	}
	for number := range s.hits {
		id, err := s.reader.ExternalID(bleveindex.NewIndexInternalID(nil, uint64(number)))
		if err != nil {
			return nil, fmt.Errorf("number the indexed products: %w", err)
		}
		s.hits[number] = hits[id]
	}
	return s, nil
}

// learn notes where terms occur.
func (s *shard) learn(tokens analysis.TokenStream, where spread) {
	for _, token := range tokens {
		if known := s.terms[string(token.Term)]; known.or(where) != known {
			s.terms[string(token.Term)] = known.or(where)
		}
	}
}

// newField records which terms a product has and nothing else: no text, positions or frequencies.
func newField(name string, tokens analysis.TokenStream) document.Field {
	return document.NewTextFieldCustom(name, nil, nil, bleveindex.IndexField|bleveindex.SkipFreqNorm, analysed(tokens))
}

// analysed is an analyzer for text that has been through one already.
type analysed analysis.TokenStream

func (a analysed) Analyze([]byte) analysis.TokenStream { return analysis.TokenStream(a) }

// indexInMemory returns a reader, which keeps its snapshot alive without the index and needs no closing.
func indexInMemory(batch *bleveindex.Batch) (bleveindex.IndexReader, error) {
	queue := bleveindex.NewAnalysisQueue(1)
	defer queue.Close()
	index, err := scorch.NewScorch(scorch.Name, map[string]any{"path": ""}, queue)
	if err != nil {
		return nil, err
	}
	if err := index.Open(); err != nil {
		return nil, err
	}
	defer index.Close()
	if err := index.Batch(batch); err != nil {
		return nil, err
	}
	return index.Reader()
}

// allOf returns the query for products whose field has every word.
func allOf(field string, words []word) query.Query {
	var all []query.Query
	for _, w := range words {
		var either []query.Query
		for _, term := range w {
			either = append(either, &query.TermQuery{Term: term, FieldVal: field})
		}
		if len(either) > 1 {
			either = []query.Query{query.NewDisjunctionQuery(either)}
		}
		all = append(all, either[0])
	}
	if len(all) == 1 {
		return all[0]
	}
	return query.NewConjunctionQuery(all)
}

// match returns the products that satisfy q. Without scores, bleve answers by combining bitmaps.
func (s *shard) match(ctx context.Context, q query.Query) (hits []hit, err error) {
	searcher, err := q.Searcher(ctx, s.reader, nil, search.SearcherOptions{Score: "none"})
	if err != nil {
		return nil, err
	}
	defer searcher.Close()
	state := &search.SearchContext{DocumentMatchPool: search.NewDocumentMatchPool(searcher.DocumentMatchPoolSize(), 0)}
	for {
		match, err := searcher.Next(state)
		if match == nil || err != nil {
			return hits, err
		}
		hits = append(hits, s.hits[match.IndexInternalID.Value()])
		state.DocumentMatchPool.Put(match)
	}
}
