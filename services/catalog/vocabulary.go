package catalog

// lines are the shop's own product lines. They are words for landscape, weather and wildlife.
var lines = [...]string{
	"Headland", "Estuary", "Meadow", "Lagoon", "Summit", "Harbour", "Tundra", "Prairie", "Canyon", "Fjord",
	"Glacier", "Monsoon", "Solstice", "Equinox", "Driftwood", "Seagrass", "Foothill", "Moorland", "Riverbend", "Sandbar",
	"Tideline", "Snowfield", "Waterfall", "Woodland", "Hillside", "Lakeshore", "Daybreak", "Twilight", "Moonrise", "Starlight",
	"Northerly", "Southerly", "Breakwater", "Lighthouse", "Archipelago", "Peninsula", "Plateau", "Ravine", "Cove", "Inlet",
	"Atoll", "Isthmus", "Upland", "Lowland", "Wetland", "Hedgerow", "Thicket", "Pinecone", "Acorn", "Bramble",
	"Lichen", "Pebble", "Granite", "Basalt", "Cirrus", "Cumulus", "Drizzle", "Thunder", "Heron", "Plover",
	"Curlew", "Cormorant", "Albatross", "Narwhal",
}

var openings = [...]string{
	"Made", "Designed", "A favourite", "A dependable choice", "Just right", "Chosen", "Ideal", "A thoughtful gift",
}

var closings = [...]string{
	"Ships in recycled packaging.", "Produced in small batches.", "Returns are free.", "Checked before dispatch.",
	"New this season.", "Back by demand.", "Arrives gift wrapped.", "Sold only here.",
}

var chineseStyles = [...]string{"经典", "精选", "优质", "新款", "特选", "家用", "高级", "人气"}

var departments = map[string]*department{
	"audio": {
		kinds: [...]kind{
			{"Speaker", "音箱", 120}, {"Headphones", "耳机", 150}, {"Earbuds", "耳塞", 80}, {"Turntable", "唱机", 280},
			{"Amplifier", "功放", 340}, {"Soundbar", "条形音箱", 220}, {"Radio", "收音机", 70}, {"Microphone", "麦克风", 95},
			{"Subwoofer", "低音炮", 260}, {"Receiver", "接收器", 310}, {"Mixer", "调音台", 190}, {"Recorder", "录音机", 130},
			{"Headset", "耳麦", 85}, {"Equalizer", "均衡器", 140}, {"Metronome", "节拍器", 30}, {"Cassette Deck", "磁带机", 160},
		},
		styles: [...]string{
			"Wireless", "Compact", "Studio", "Portable", "Vintage", "Stereo",
			"Digital", "Analog", "Slim", "Reference", "Balanced", "Desktop",
		},
		materials: [...]string{"Walnut", "Aluminium", "Graphite", "Maple", "Steel", "Birch", "Carbon", "Ebony"},
		features: [...]string{
			"a braided cable", "tactile dials", "a low noise floor", "gold-plated sockets", "a dimmable display",
			"rubber feet", "fast charging", "a padded case", "replaceable parts", "a shielded housing",
		},
		uses: [...]string{"late-night listening", "small rooms", "podcasts", "rehearsals", "the daily commute", "record collectors"},
	},
	"bags": {
		kinds: [...]kind{
			{"Backpack", "背包", 90}, {"Satchel", "挎包", 110}, {"Duffel", "旅行袋", 95}, {"Tote", "手提袋", 45},
			{"Briefcase", "公文包", 160}, {"Suitcase", "行李箱", 210}, {"Wallet", "钱包", 40}, {"Pouch", "收纳袋", 18},
			{"Rucksack", "登山包", 130}, {"Messenger Bag", "邮差包", 85}, {"Laptop Sleeve", "电脑包", 38}, {"Camera Bag", "相机包", 75},
			{"Holdall", "大提包", 105}, {"Waist Pack", "腰包", 32}, {"Wash Bag", "洗漱包", 28}, {"Daypack", "双肩包", 60},
		},
		styles: [...]string{
			"Waterproof", "Lightweight", "Classic", "Padded", "Expandable", "Slim",
			"Rugged", "Quilted", "Everyday", "Convertible", "Roomy", "Packable",
		},
		materials: [...]string{"Canvas", "Leather", "Nylon", "Cork", "Denim", "Felt", "Hemp", "Suede"},
		features: [...]string{
			"a hidden pocket", "brass buckles", "a detachable strap", "taped seams", "a key clip",
			"lockable zips", "a wipe-clean lining", "reinforced corners", "a magnetic flap", "a luggage tag",
		},
		uses: [...]string{"weekends away", "the office", "long flights", "school runs", "market days", "rainy commutes"},
	},
	"books": {
		kinds: [...]kind{
			{"Atlas", "地图集", 45}, {"Cookbook", "食谱", 32}, {"Almanac", "年鉴", 20}, {"Field Guide", "图鉴", 24},
			{"Anthology", "选集", 26}, {"Dictionary", "词典", 38}, {"Notebook", "笔记本", 14}, {"Sketchbook", "速写本", 17},
			{"Journal", "日记本", 19}, {"Encyclopedia", "百科全书", 70}, {"Phrasebook", "会话手册", 11}, {"Songbook", "歌集", 22},
			{"Logbook", "航海日志", 21}, {"Storybook", "故事书", 16}, {"Puzzle Book", "谜题书", 10}, {"Travel Guide", "旅行指南", 23},
		},
		styles: [...]string{
			"Illustrated", "Pocket", "Annotated", "Concise", "Complete", "Revised",
			"Bilingual", "Essential", "Deluxe", "Practical", "Seasonal", "Collected",
		},
		materials: [...]string{"Hardback", "Paperback", "Clothbound", "Leatherbound", "Spiral", "Stitched", "Slipcased", "Softcover"},
		features: [...]string{
			"a ribbon marker", "acid-free paper", "a lay-flat binding", "foldout pages", "wide margins",
			"a thumb index", "marbled endpapers", "rounded corners", "an embossed cover", "numbered pages",
		},
		uses: [...]string{"curious readers", "quiet evenings", "students", "long journeys", "the coffee table", "beginners"},
	},
	"camping": {
		kinds: [...]kind{
			{"Tent", "帐篷", 240}, {"Hammock", "吊床", 55}, {"Stove", "炉具", 70}, {"Sleeping Bag", "睡袋", 140},
			{"Tarp", "天幕", 60}, {"Camp Chair", "露营椅", 50}, {"Cooler", "保温箱", 85}, {"Canteen", "水壶", 24},
			{"Groundsheet", "地布", 28}, {"Cot", "行军床", 110}, {"Trekking Pole", "登山杖", 45}, {"Mess Kit", "餐具套装", 34},
			{"Water Filter", "净水器", 48}, {"Windbreak", "挡风布", 42}, {"Sleeping Mat", "防潮垫", 65}, {"Camp Table", "折叠桌", 75},
		},
		styles: [...]string{
			"Ultralight", "Folding", "Compact", "Expedition", "Weatherproof", "Alpine",
			"Family", "Solo", "Rugged", "Packable", "Winter", "Lightweight",
		},
		materials: [...]string{"Olive", "Slate", "Ochre", "Crimson", "Sand", "Moss", "Charcoal", "Orange"},
		features: [...]string{
			"a stuff sack", "a repair kit", "reflective trim", "tool-free assembly", "glove-friendly fittings",
			"a carry handle", "a mud-proof finish", "spare fasteners", "a tiny packed size", "printed instructions",
		},
		uses: [...]string{"mountain trails", "festivals", "lakeside weekends", "wild pitches", "road trips", "cold nights"},
	},
	"clothing": {
		kinds: [...]kind{
			{"Jacket", "夹克", 140}, {"Sweater", "毛衣", 85}, {"Scarf", "围巾", 35}, {"Gloves", "手套", 30},
			{"Socks", "袜子", 12}, {"Shirt", "衬衫", 55}, {"Trousers", "长裤", 75}, {"Coat", "大衣", 210},
			{"Beanie", "毛线帽", 24}, {"Cardigan", "开衫", 90}, {"Hoodie", "连帽衫", 65}, {"Vest", "背心", 48},
			{"Shorts", "短裤", 40}, {"Dress", "连衣裙", 95}, {"Parka", "派克大衣", 230}, {"Pyjamas", "睡衣", 58},
		},
		styles: [...]string{
			"Classic", "Relaxed", "Tailored", "Striped", "Ribbed", "Lightweight",
			"Heavyweight", "Checked", "Brushed", "Organic", "Thermal", "Everyday",
		},
		materials: [...]string{"Merino", "Cotton", "Linen", "Cashmere", "Fleece", "Alpaca", "Flannel", "Silk"},
		features: [...]string{
			"flat seams", "natural dyes", "a soft lining", "double stitching", "a hanging loop",
			"a generous cut", "a pre-washed finish", "breathable panels", "no scratchy labels", "colourfast yarn",
		},
		uses: [...]string{"frosty mornings", "layering", "the office", "coastal walks", "lazy weekends", "travelling light"},
	},
	"cycling": {
		kinds: [...]kind{
			{"Helmet", "头盔", 80}, {"Saddle", "车座", 65}, {"Pannier", "驮包", 70}, {"Pedals", "脚踏", 45},
			{"Handlebar", "车把", 55}, {"Bell", "车铃", 14}, {"Pump", "打气筒", 32}, {"Bike Lock", "车锁", 48},
			{"Mudguards", "挡泥板", 36}, {"Bottle Cage", "水壶架", 16}, {"Wheelset", "轮组", 380}, {"Kickstand", "脚撑", 18},
			{"Cargo Rack", "货架", 52}, {"Seatpost", "座管", 44}, {"Crankset", "牙盘", 150}, {"Bike Trailer", "拖车", 260},
		},
		styles: [...]string{
			"Touring", "Racing", "Gravel", "Commuter", "Lightweight", "Aero",
			"Urban", "Reflective", "Adjustable", "Endurance", "Trail", "Classic",
		},
		materials: [...]string{"Carbon", "Titanium", "Alloy", "Matte", "Gloss", "Silver", "Composite", "Graphite"},
		features: [...]string{
			"rustproof bolts", "quick-release fittings", "a rattle-free mount", "reflective details", "a scratch-proof finish",
			"a fitting guide", "spare washers", "a universal fit", "replaceable parts", "a slim profile",
		},
		uses: [...]string{"steep climbs", "city streets", "long tours", "muddy lanes", "race day", "the school run"},
	},
	"garden": {
		kinds: [...]kind{
			{"Trowel", "小铲子", 16}, {"Planter", "花盆", 34}, {"Watering Can", "洒水壶", 28}, {"Spade", "铁锹", 42},
			{"Rake", "耙子", 30}, {"Pruners", "修枝剪", 32}, {"Wheelbarrow", "手推车", 120}, {"Trellis", "花架", 38},
			{"Birdhouse", "鸟屋", 26}, {"Sprinkler", "洒水器", 24}, {"Hoe", "锄头", 29}, {"Compost Bin", "堆肥箱", 75},
			{"Bench", "长椅", 190}, {"Cold Frame", "育苗箱", 95}, {"Hose Reel", "水管卷盘", 58}, {"Sundial", "日晷", 64},
		},
		styles: [...]string{
			"Rustic", "Sturdy", "Compact", "Heritage", "Weatherproof", "Tall",
			"Classic", "Balcony", "Cottage", "Handmade", "Lightweight", "Painted",
		},
		materials: [...]string{"Copper", "Cedar", "Galvanised", "Bamboo", "Oak", "Steel", "Teak", "Zinc"},
		features: [...]string{
			"a frost-proof finish", "smooth edges", "rustproof fixings", "a hanging hook", "an oiled surface",
			"a packet of seeds", "riveted joints", "recycled parts", "a care leaflet", "a hose-clean coating",
		},
		uses: [...]string{"allotments", "small patios", "herb beds", "spring planting", "orchards", "greenhouses"},
	},
	"kitchen": {
		kinds: [...]kind{
			{"Kettle", "烧水壶", 55}, {"Skillet", "煎锅", 48}, {"Chef Knife", "菜刀", 75}, {"Saucepan", "奶锅", 44},
			{"Wok", "炒锅", 52}, {"Colander", "滤盆", 22}, {"Whisk", "打蛋器", 11}, {"Grater", "刨丝器", 15},
			{"Ladle", "汤勺", 13}, {"Teapot", "茶壶", 38}, {"Steamer", "蒸锅", 36}, {"Mixing Bowl", "搅拌碗", 20},
			{"Coffee Grinder", "磨豆机", 68}, {"Stockpot", "汤锅", 80}, {"Baking Tray", "烤盘", 19}, {"Pepper Mill", "胡椒磨", 27},
		},
		styles: [...]string{
			"Classic", "Professional", "Compact", "Polished", "Hammered", "Everyday",
			"Heavy", "Farmhouse", "Bistro", "Brushed", "Large", "Small",
		},
		materials: [...]string{"Copper", "Steel", "Ceramic", "Enamel", "Iron", "Titanium", "Aluminium", "Stainless"},
		features: [...]string{
			"an easy grip", "a dishwasher-safe finish", "rounded edges", "a recipe card", "a balanced weight",
			"a seamless body", "a stain-proof surface", "a gift box", "no plastic parts", "a storage bag",
		},
		uses: [...]string{"weeknight dinners", "slow breakfasts", "keen bakers", "tiny galleys", "family feasts", "first homes"},
	},
	"lighting": {
		kinds: [...]kind{
			{"Desk Lamp", "台灯", 60}, {"Lantern", "灯笼", 42}, {"Pendant", "吊灯", 110}, {"Floor Lamp", "落地灯", 140},
			{"Sconce", "壁灯", 70}, {"Chandelier", "枝形吊灯", 360}, {"Spotlight", "射灯", 38}, {"Torch", "手电筒", 26},
			{"Headlamp", "头灯", 34}, {"Night Light", "夜灯", 18}, {"String Lights", "灯串", 24}, {"Candlestick", "烛台", 22},
			{"Lampshade", "灯罩", 32}, {"Reading Light", "阅读灯", 29}, {"Floodlight", "泛光灯", 55}, {"Ceiling Light", "吸顶灯", 85},
		},
		styles: [...]string{
			"Modern", "Vintage", "Slim", "Industrial", "Minimal", "Frosted",
			"Fluted", "Compact", "Sculpted", "Nordic", "Classic", "Pleated",
		},
		materials: [...]string{"Brass", "Glass", "Rattan", "Porcelain", "Copper", "Bamboo", "Nickel", "Marble"},
		features: [...]string{
			"a warm glow", "a glare-free design", "a dust-proof finish", "soft shadows", "replaceable parts",
			"simple assembly", "a matte interior", "concealed screws", "a polishing cloth", "a small footprint",
		},
		uses: [...]string{"dark winters", "hallways", "bedtime stories", "workshops", "dinner parties", "porches"},
	},
	"sailing": {
		kinds: [...]kind{
			{"Anchor", "船锚", 150}, {"Compass", "罗盘", 85}, {"Winch", "绞盘", 420}, {"Cleat", "系缆桩", 22},
			{"Shackle", "卸扣", 14}, {"Tiller", "舵柄", 130}, {"Boat Hook", "船钩", 36}, {"Barometer", "气压计", 78},
			{"Bilge Pump", "舱底泵", 64}, {"Sextant", "六分仪", 390}, {"Pulley", "滑轮", 28}, {"Oar", "船桨", 70},
			{"Foghorn", "雾笛", 40}, {"Porthole", "舷窗", 170}, {"Telescope", "望远镜", 120}, {"Wind Vane", "风向标", 46},
		},
		styles: [...]string{
			"Offshore", "Coastal", "Marine", "Racing", "Cruising", "Compact",
			"Polished", "Traditional", "Heavy", "Dinghy", "Regatta", "Lightweight",
		},
		materials: [...]string{"Brass", "Bronze", "Stainless", "Titanium", "Chrome", "Alloy", "Carbon", "Gunmetal"},
		features: [...]string{
			"a saltproof finish", "a lanyard", "sealed joints", "spare pins", "a mounting template",
			"smooth edges", "an engraved serial number", "a service kit", "a canvas cover", "a non-slip surface",
		},
		uses: [...]string{"ocean passages", "night watches", "club races", "wooden boats", "heavy weather", "island hopping"},
	},
	"tea": {
		kinds: [...]kind{
			{"Oolong", "乌龙茶", 18}, {"Green Tea", "绿茶", 14}, {"Black Tea", "红茶", 12}, {"White Tea", "白茶", 22},
			{"Jasmine Tea", "茉莉花茶", 15}, {"Matcha", "抹茶", 26}, {"Sencha", "煎茶", 16}, {"Puerh", "普洱茶", 30},
			{"Chai", "印度奶茶", 11}, {"Rooibos", "路易波士茶", 9}, {"Chamomile", "洋甘菊茶", 8}, {"Peppermint Tea", "薄荷茶", 8},
			{"Genmaicha", "玄米茶", 13}, {"Hojicha", "焙茶", 14}, {"Yellow Tea", "黄茶", 28}, {"Barley Tea", "大麦茶", 7},
		},
		styles: [...]string{
			"Organic", "Smoky", "Roasted", "Aged", "Fragrant", "Mellow",
			"Spring", "Autumn", "Reserve", "Golden", "Bold", "Delicate",
		},
		materials: [...]string{"Honey", "Citrus", "Vanilla", "Almond", "Peach", "Cinnamon", "Lychee", "Plum"},
		features: [...]string{
			"a lingering finish", "a resealable tin", "a bright cup", "a brewing guide", "a gentle aroma",
			"a harvest date", "no added sugar", "compostable wrapping", "a silky body", "a measuring scoop",
		},
		uses: [...]string{"early mornings", "cold brewing", "afternoon breaks", "sharing", "rainy days", "after dinner"},
	},
	"tools": {
		kinds: [...]kind{
			{"Hammer", "锤子", 28}, {"Chisel", "凿子", 22}, {"Screwdriver", "螺丝刀", 12}, {"Wrench", "扳手", 24},
			{"Pliers", "钳子", 19}, {"Handsaw", "手锯", 32}, {"Drill", "电钻", 110}, {"Clamp", "夹具", 17},
			{"Spirit Level", "水平仪", 26}, {"Tape Measure", "卷尺", 13}, {"Block Plane", "刨子", 68}, {"Vise", "台钳", 90},
			{"Toolbox", "工具箱", 54}, {"Calipers", "卡尺", 38}, {"Mallet", "木槌", 21}, {"Socket Set", "套筒组", 62},
		},
		styles: [...]string{
			"Precision", "Compact", "Professional", "Heavy", "Ergonomic", "Workshop",
			"Classic", "Magnetic", "Insulated", "Lightweight", "Rugged", "Apprentice",
		},
		materials: [...]string{"Steel", "Titanium", "Chrome", "Alloy", "Carbon", "Vanadium", "Brass", "Tungsten"},
		features: [...]string{
			"a cushioned grip", "etched markings", "a rustproof coating", "a wall hook", "hardened parts",
			"a canvas roll", "a drop-proof body", "a balanced weight", "an oiled finish", "replaceable parts",
		},
		uses: [...]string{"furniture making", "quick repairs", "building sites", "model makers", "boatyards", "the shed"},
	},
}
