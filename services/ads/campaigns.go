package ads

import "github.com/watertight-shop/watertight/internal/api"

func offer(bidCents float64, query, headline, text string, categories ...string) campaign {
	return campaign{api.Ad{Headline: headline, Text: text, Query: query}, categories, bidCents}
}

var campaigns = []campaign{
	offer(9, "headphones", "Hear the quiet parts", "Headphones for long trips and thin walls.", "audio", "books", "cycling"),
	offer(5, "speaker", "Music for the whole deck", "Speakers that do not mind a splash.", "audio", "garden", "sailing"),
	offer(8, "backpack", "Carry it all, keep it dry", "Backpacks with taped seams.", "bags", "camping", "clothing"),
	offer(4, "pannier", "Let the bike do the lifting", "Panniers that clip on in a second.", "bags", "cycling"),
	offer(6, "lamp", "One more chapter", "Lamps that light the page and not the room.", "books", "lighting", "audio"),
	offer(9, "tent", "Sleep through the storm", "Tents that pitch in five minutes.", "camping", "cycling"),
	offer(7, "jacket", "There is no bad weather", "Jackets for wind, spray and drizzle.", "clothing", "sailing", "bags"),
	offer(5, "gloves", "Keep your grip", "Gloves for rope, soil and frost.", "clothing", "garden", "tools"),
	offer(8, "kettle", "Water first", "Kettles that pour where you point them.", "kitchen", "tea", "camping"),
	offer(6, "oolong", "Worth a third steeping", "Oolong from high gardens.", "tea", "books", "kitchen"),
	offer(7, "knife", "An edge that lasts", "Knives for board, bench and boat.", "kitchen", "tools", "sailing"),
	offer(6, "lantern", "Stay out after dark", "Lanterns that run all night.", "lighting", "garden", "camping"),
	offer(4, "teapot", "Tea for four", "Teapots that never drip.", "tea", "lighting", "tools"),
}
