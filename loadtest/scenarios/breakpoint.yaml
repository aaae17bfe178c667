about: Raises the load until the shop no longer answers 99% in time, and reports the capacity.

traffic:
  shoppers:
    load: 100/s
    mix: {browse: 75, search: 23, checkout: 2}
    channels: c01-c40

stages:
  - {name: warm-up, hold: 2s}
  - {name: climb, ramp: 2m, load: 8000/s per core, until: broken}

moments:
  broken: {in: climb, when: all.answered < 99%}

deadline: 250ms
timeout: 2s
show:
  capacity: all.peak before broken
  p99 until then: all.p99 before broken
  degraded until then: all.degraded before broken
thresholds:
  the limit was found: time to broken <= 2m
  replies with wrong content: all.wrong-count = 0
