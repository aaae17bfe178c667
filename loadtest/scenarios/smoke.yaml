about: Every journey at a gentle rate, to see that the shop works.

traffic:
  shoppers:
    load: 30/s
    mix: {browse: 8, storefront: 4, list: 2, search: 6, buy: 3, cancel: 1, readdress: 1, review: 1, track: 2}
    channels: c01-c40
  members:
    load: 1/s
    mix: sign-in

stages:
  - hold: 5s

audit: true
thresholds:
  requests answered: all.answered >= 99%
  replies with wrong content: all.wrong-count = 0
  orders paid: payment.answered = 100%
  sign-in codes delivered: code.answered = 100%
