about: Ten seconds at twice the capacity, with no warning.

traffic:
  shoppers:
    load: 0.3x           # of the capacity, which is measured first
    mix: {browse: 75, search: 25}
  buyers:
    load: 20/s
    mix: checkout
    channels: c01-c40

stages:
  - {name: calm, hold: 10s}
  - {name: rush, spike: 10s, load: {shoppers: 2x}}
  - {name: afterwards, hold: 15s, until: normal}

moments:
  normal:
    in: afterwards
    when: [all.answered >= 99.9%, all.p99 <= 2x calm]

audit: true
show:
  refused in the rush: shoppers.refused in rush
  degraded in the rush: shoppers.degraded in rush
thresholds:
  checkouts accepted: place-order.answered >= 99.9%
  goodput in the rush: shoppers.goodput in rush >= 70% of capacity
  back to normal: time to normal <= 5s
