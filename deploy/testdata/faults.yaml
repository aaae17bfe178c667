about: Every journey amid faults, for long enough that Prometheus finds the generator and sees each fault.

traffic:
  shoppers:
    load: 20/s
    mix: {browse: 8, storefront: 2, search: 4, buy: 3, cancel: 1, track: 2}
    products: zipf
    channels: c01-c40

stages:
  - {name: healthy, hold: 15s}
  - name: fault
    hold: 15s
    faults:
      - {target: [ads, carrier.swift], kind: down}
      - {target: channels, kind: lost-reply, rate: 0.2}
  - {name: recovery, hold: 10s}

thresholds:
  replies with wrong content: all.wrong-count = 0
  requests that failed: all.failed-count = 0
  pages served without ads: product.degraded-count in fault > 0
