-- Places orders for one unit of a random product, each under a new key. The argument sets this run's keys apart.

local run, n = "", 0

function init(args) run = args[1] end

function request()
  n = n + 1
  wrk.headers["Idempotency-Key"] = run .. "-" .. n
  wrk.headers["Content-Type"] = "application/json"
  local body = '{"items":[{"product_id":%d,"quantity":1}],"address":"1 Harbour Row"}'
  return wrk.format("POST", "/api/v1/orders", nil, body:format(10001 + math.random(9999)))
end
