about: The light traffic that keeps the charts moving, over every journey and all 60 channels.

# The console repeats this without end.
traffic:
  shoppers:
    load: 20/s
    mix: {browse: 40, storefront: 20, list: 5, search: 25, buy: 8, cancel: 0.5, readdress: 0.5, review: 0.2}
    products: zipf
    channels: c01-c60
    customers: 20
    connections: 100
  regulars:              # enough on one channel for a fault there to show within seconds
    load: 2/s
    mix: buy
    channels: c01
    customers: 10
    connections: 50
  recipients:
    load: 1/s
    mix: track
    customers: 5
    connections: 20
  members:
    load: 6/m
    mix: sign-in
    connections: 5

stages:
  - hold: 30m
