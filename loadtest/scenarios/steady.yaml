about: An ordinary minute of trading.

traffic:
  shoppers:
    load: 0/s            # where the first ramp starts
    mix: {browse: 55, storefront: 15, search: 20, buy: 5, track: 5}
    products: zipf       # a few products get most visits
    channels: c01-c60

stages:
  - {name: opening, ramp: 10s, load: 300/s}
  - {name: trading, hold: 50s}

deadline: 500ms
audit: true
thresholds:
  requests answered: all.answered in trading >= 99.9%
  product p99: product.p99 in trading <= 100ms
  search p99: search.p99 in trading <= 100ms
  checkout p99: place-order.p99 in trading <= 250ms
  payments settled: payment.answered in trading >= 99.9%
