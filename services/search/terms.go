package search

import (
	"bytes"
	"slices"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/analysis/lang/cjk"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"github.com/blevesearch/bleve/v2/analysis/token/stop"
	"github.com/blevesearch/bleve/v2/analysis/tokenizer/unicode"
	"golang.org/x/text/unicode/norm"
)

// Chinese has no spaces, so it is cut into overlapping pairs of characters. A product is also
// indexed under its single characters, which a query needs only if it has no pair.
var (
	productAnalyzer = newAnalyzer(cjk.NewCJKBigramFilter(true))
	queryAnalyzer   = newAnalyzer(cjk.NewCJKBigramFilter(false))
)

// newAnalyzer strips plurals and no other endings, so that half a word is still a prefix of its term.
func newAnalyzer(pairs *cjk.CJKBigramFilter) analysis.Analyzer {
	return &analysis.DefaultAnalyzer{
		CharFilters: []analysis.CharFilter{fold{}},
		Tokenizer:   unicode.NewUnicodeTokenizer(),
		TokenFilters: []analysis.TokenFilter{
			stop.NewStopTokensFilter(analysis.TokenMap{"a": true, "and": true, "for": true, "of": true, "the": true, "with": true}),
			pairs,
			en.NewPossessiveFilter(),
			en.NewEnglishPluralStemmerFilter(),
		},
	}
}

// fold evens out case, and forms such as full-width letters.
type fold struct{}

func (fold) Filter(text []byte) []byte { return bytes.ToLower(norm.NFKC.Bytes(text)) }

// queryTerms returns the first maxWords different terms of a query. A query has no syntax: all of it is text.
func queryTerms(query string) []string {
	var terms []string
	for _, token := range queryAnalyzer.Analyze(bytes.ToValidUTF8([]byte(query), []byte(" "))) {
		if term := string(token.Term); term != "" && len(terms) < maxWords && !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	}
	return terms
}
