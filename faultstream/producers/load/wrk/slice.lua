-- The script that wrk is given for every slice. It runs the user's workload, and changes how wrk ends.
--
-- Left to itself, wrk sends until its time is up and forgets the requests that still wait, so one that hangs
-- is in no count. Here it sends only for the slice, then waits for the answers, and ends when it has them all.
-- Its own -d is the limit on that wait. outcome.py reads the line that is printed at the end.

local SLICE_S = tonumber(os.getenv("FAULTSTREAM_WRK_SLICE_S"))
local THREADS = tonumber(os.getenv("FAULTSTREAM_WRK_THREADS"))
local RATE = tonumber(os.getenv("FAULTSTREAM_WRK_RATE") or "")
local CONNECT_S, SIGINT = 2, 2
local IS_FORK = url ~= nil -- Only DeathStarBench's fork of wrk2 has this global.

-- What a connection writes once the slice is over: nothing that a server would answer. Over TLS, wrk takes an
-- empty write for an error. The start of a request will do, except in the fork, which writes again and again.
local NO_REQUEST = wrk.scheme ~= "https" and "" or IS_FORK and "\r\n" or "G"

local ffi = require "ffi"
-- Under names of our own, since the workload may declare the same functions differently.
ffi.cdef [[
  typedef struct { double sent, first_sent, last_sent; bool finished; } faultstream_thread;
  typedef struct { double deadline; faultstream_thread threads[1]; } faultstream_slice;
  void *faultstream_calloc(size_t, size_t) asm("calloc");
  int faultstream_gettimeofday(long *, void *) asm("gettimeofday");
  unsigned faultstream_alarm(unsigned) asm("alarm");
  int faultstream_getpid(void) asm("getpid");
  int faultstream_kill(int, int) asm("kill");
]]
local C = ffi.C

local clock = ffi.new("long[2]")
local function now()
  C.faultstream_gettimeofday(clock, nil)
  return tonumber(clock[0]) + tonumber(clock[1]) / 1e6
end

-- Each thread has a Lua state of its own. This memory is what they share.
local slice
local function thread_at(index)
  return ffi.cast("faultstream_thread *", slice.threads)[index]
end

-- Each slice is a new process, and would otherwise draw the same "random" requests as the last.
math.randomseed(os.time())

-- From the environment, because any user of the machine can read a command line.
wrk.headers["Authorization"] = os.getenv("FAULTSTREAM_WRK_AUTHORIZATION")
local query = os.getenv("FAULTSTREAM_WRK_QUERY")
if query then
  wrk.path = wrk.path .. "?" .. query
  if IS_FORK then url = url .. "?" .. query end
end

local workload = os.getenv("FAULTSTREAM_WRK_WORKLOAD")
if workload then
  local loaded, cause = pcall(dofile, workload)
  if not loaded then
    -- Left to itself, wrk would print the error and then load the bare URL.
    io.stderr:write(tostring(cause), "\n")
    os.exit(1)
  end
end

-- wrk tries the address with a blocking connect before it starts its clock. A slice that began late would
-- describe another time than its own, so SIGALRM ends it.
local resolve = wrk.resolve
function wrk.resolve(host, service)
  C.faultstream_alarm(CONNECT_S)
  resolve(host, service)
  C.faultstream_alarm(0)
end

local set_up, threads_set_up = wrk.setup, 0
function wrk.setup(thread)
  local size = ffi.sizeof("faultstream_slice")
  slice = slice or ffi.cast("faultstream_slice *", C.faultstream_calloc(THREADS, size))
  thread:set("faultstream_address", tonumber(ffi.cast("uintptr_t", slice)))
  thread:set("faultstream_index", threads_set_up)
  threads_set_up = threads_set_up + 1
  set_up(thread)
end

-- A workload may pipeline several requests in one string.
local function count_requests(text)
  local count, at = 0, 1
  while text:find("^%u+ [^\r\n]+ HTTP/1%.%d\r\n", at) do
    local _, head_end = text:find("\r\n\r\n", at, true)
    local length = text:sub(at, head_end):lower():match("\ncontent%-length: *(%d+)")
    count, at = count + 1, (head_end or #text) + 1 + (length or 0)
  end
  return math.max(count, 1)
end

local function finish(own)
  own.finished = true
  wrk.thread:stop()
  for index = 0, THREADS - 1 do
    if not thread_at(index).finished then return end
  end
  C.faultstream_kill(C.faultstream_getpid(), SIGINT) -- Plain wrk's main thread sleeps until -d or a signal.
end

local function wrap_hooks(index)
  local own = thread_at(index)
  local next_request, on_response, next_delay = request or wrk.request, response, delay
  local quota = RATE and math.floor((RATE * SLICE_S + index) / THREADS)
  local answered, idled, depth = 0, 0, nil
  -- wrk checks one request of the first thread, and does not send it.
  local is_trial = index == 0
  -- A connection that was answered in time sends once more. If it reconnected and then stayed silent ahead
  -- of one that did send, it would block a server that takes one connection at a time.
  local owed = 0

  local function is_over()
    if quota then return own.sent >= quota end
    return owed == 0 and now() >= slice.deadline
  end

  function request()
    if is_trial then
      is_trial = false
      return next_request()
    elseif is_over() then
      idled = idled + 1
      -- So many calls mean that the target is gone, and wrk is reconnecting without a pause.
      if answered >= own.sent or idled > 1000 + 10 * (quota or 0) then finish(own) end
      return NO_REQUEST
    end
    local text = next_request()
    depth = depth or count_requests(text)
    owed, own.last_sent = math.max(0, owed - 1), now()
    if own.sent == 0 then own.first_sent = own.last_sent end
    own.sent = own.sent + depth
    return text
  end

  function response(...)
    answered = answered + 1
    if on_response then on_response(...) end
    if not (quota or next_delay) and answered % (depth or 1) == 0 and now() < slice.deadline then
      owed = owed + 1
    end
    if answered >= own.sent and is_over() then finish(own) end
  end

  -- Plain wrk can leave a connection idle without a write, at some cost in speed.
  if wrk.scheme == "https" then
    function delay()
      if not is_over() then return next_delay and next_delay() or 0 end
      if answered >= own.sent then finish(own) end
      return 60000
    end
  end
end

local initialize = wrk.init
function wrk.init(arguments)
  initialize(arguments)
  slice = ffi.cast("faultstream_slice *", faultstream_address)
  slice.deadline = now() + SLICE_S
  wrap_hooks(faultstream_index)
end

local on_done = done
function done(summary, latency, requests)
  local sent, sending_s = 0, 0
  for index = 0, THREADS - 1 do
    local thread = thread_at(index)
    sent, sending_s = sent + thread.sent, math.max(sending_s, thread.last_sent - thread.first_sent)
  end
  -- The latencies as count:microseconds, from the slowest down: one by one at first, then in groups.
  local groups, total = {}, summary.requests
  local rank = total
  while rank > 0 do
    local count = math.min(rank, math.max(1, math.floor(math.min((total - rank) / 10, total / 100))))
    local us = rank == total and latency.max or latency:percentile(100 * (rank - 0.25) / total)
    groups[#groups + 1] = string.format(" %d:%d", count, us)
    rank = rank - count
  end
  print(string.format("\nfaultstream: sent %d in %.3f s, latencies%s", sent, sending_s, table.concat(groups)))
  if on_done then on_done(summary, latency, requests) end
end
