-- wrk ... -- BODY MARKER ID: posts BODY with ids that count up from ID, and counts the replies
-- that lack MARKER.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  rest, marker = args[1]:match('^{"id":1(.*)$'), args[2]
  id, wrong = tonumber(args[3]), 0
end

function request()
  id = id + 1
  return wrk.format("POST", nil, nil, string.format('{"id":%d%s', id, rest))
end

function response(status, headers, body)
  if status ~= 200 or not body:find(marker, 1, true) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), failed)
end
