-- wrk ... -- BODY MARKER ID [TOKENS]: posts BODY with ids that count up from ID, and counts the
-- replies that lack MARKER. With an empty MARKER, replies are only weighed. With TOKENS, a file,
-- each request has the next line for its token, and a request id of its own.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  rest, marker = args[1]:match('^{"id":1(.*)$'), args[2]
  id, wrong = tonumber(args[3]), 0
  if marker == "" then
    response = nil
  end
  tokens = {}
  if args[4] then
    for token in io.lines(args[4]) do
      table.insert(tokens, "Bearer " .. token)
    end
  end
end

function request()
  id = id + 1
  if #tokens > 0 then
    wrk.headers["Authorization"] = tokens[id % #tokens + 1]
    wrk.headers["X-Request-ID"] = string.format("%032x", id)
  end
  return wrk.format("POST", nil, nil, string.format('{"id":%d%s', id, rest))
end

function response(status, headers, body)
  -- The marker is near the end of a long reply, and searching all of one would slow wrk down.
  if status ~= 200 or not body:find(marker, -2000, true) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = math.max(threads[1]:get("wrong"), errors.status)
    + errors.connect + errors.read + errors.write + errors.timeout
  local p50, p99 = latency:percentile(50), latency:percentile(99)
  print(summary.requests, summary.duration, summary.bytes, p50, p99, failed)
end
