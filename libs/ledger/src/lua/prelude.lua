-- Precedes every script. <work> is `account/stack`, with `#event` added for a dry run.
-- A key that can hold an account's name is also listed in accounts/renaming.rs.
--
--   resource:<key>     string  the newest version of a resource, which may be a tombstone
--   holders:<key>      set     the stacks that have the resource, or have yet to remove it
--   stacks             set     every stack
--   desired:<work>     hash    resource key -> entry
--   active:<work>      hash    resource key -> the applied entry or '', while a newer one is pending
--   objects:<work>     string  the ids, ARNs and addresses of the objects in the stack's state
--   versions:<key>     list    the resource's recent changes, newest first; expires
--   documents:<key>    hash    digest -> the resource before or after one of those; expires
--   decisions:<key>    zset    approvals and rejections of those, by time; expires
--   versioned          zset    the resources that have versions, by when those expire; expires
--   changed_by:<event> set     the resources that the event has altered; expires
--   replaced:<event>   string  JSON: the selectors before and after the event; expires
--   waiters:<work>     hash    event key -> an event or a drift check that awaits a final result
--   plans:<work>       hash    plan id -> held changes, while a run still has to know of the plan
--   work:<work>        hash    the work's progress: see below
--   lease:<work>       string  the id of the run that has the lease; expires
--   plan:<id>          hash    work, state (as the guard reads it), approval, end, change, group, and a copy of
--                              the held changes; expires once it has left `plans:<work>`
--   pending_plans      zset    plan id, by when it was held
--   event:<key>        hash    the event's replies, return addresses, sender, trace and content
--                              digest; expires once every stack has given a final result and its rollout has ended
--   patterns:<change>  hash    a plan's digest -> what each group with that digest has in common; expires
--   group:<id>         string  the group's change; expires
--   run:<id>           string  the report that a run's results share; expires
--   run_end:<id>       string  how the run ended; expires
--   outbox             zset    results not known to be sent, by when they were last tried
--   index:<name>       set     stacks that have had a resource with that conflict key, that
--                              delegate to that zone, or that depend on that resource
--   indexed:<work>     set     the names of the indexes that the stack is in
--   timers             zset    stacks, by when something in them expires
--   budget:<account>   string  when the Route 53 calls reserved so far will have been made; expires
--   withheld:<work>    set     resources whose stored version was cancelled
--   doomed:<work>      set     events that were cancelled during the current run
--   drift:<work>       hash    resource key -> the resource's own drift schedules
--   drift_timers       zset    stacks, by when their next scheduled check is due
--   other_accounts     hash    stack -> the other accounts in which its module acts
--   accounts_version   string  the stamp of the fleet's list of accounts, which is a durable value
--   set_aside          hash    account -> the result that its events get
--   account_warnings   hash    account, or `*` -> what an operator has to decide
--   selector_warnings  hash    kind and name -> why a selector has not gone to accounts that match it
--   pauses             hash    scope -> who paused it, and the result that waiting events get
--   stops:<scope>      hash    name -> a pause, a cancellation, a rejection or a halt: see stops.lua
--   stopped            set     the scopes that have stops
--   stops_saved        string  the tag of the bucket's copy of the stops, while that is up to date
--   durable:<folder>   hash    name -> a value that is copied to the bucket: see durable.lua
--   durable_unsaved    set     those of them that the bucket does not have yet
--   parts:<digest>     hash    number -> an event that is one part of a set; expires
--   review:<digest>    string  the digests of the plans that a pull request was shown; expires
--   rollouts           hash    event key -> a rollout that has waves to go
--   rollouts_due       zset    those rollouts, by when to look at them
--   still_rollouts     set     those of them that go no further until someone resumes them
--   rollouts_of:<account> set  those of them that have yet to reach one of the account's stacks
--   indexed_rollouts   set     those of them that `rollouts_of` covers. Format 1 had neither
--   progressed         zset    changes, by when they last had a result or ended a delivery; expires
--   staged:<event>     hash    stack -> the entries that a rollout or a large event is to store there
--   undelivered:<event> hash   the stacks that are to get those entries now: see delivery.rs
--   delivering         set     the events that have such stacks
--   staging:<id>       hash    either of the two, until its event is accepted; expires
--   history            stream  audit entries that are not in the bucket yet
--   log:<run>          list    the run's log lines; expires
--   live:<run>         string  exists while more log lines may come
--   chore:<name>       string  the lock on a task that one process does for the fleet
--   results            stream  the latest results, for event streams and webhooks; expires
--   cursors            hash    webhook -> the last of `results` that it has dealt with
--   turn:<webhook>     string  the dispatcher that delivers to the webhook; expires
--   touched            zset    stacks, by when their status last changed
--   workers            hash    process -> its last heartbeat, and when that expires
--   refusals           hash    process -> why it has refused its configuration, and when that expires
--   server             string  the `run_id` of the Redis for which the ledger was last rebuilt
--   session:<digest>   string  who has signed in with that cookie; expires
--   voucher:<event>    string  a secret by which the command line shows that it has Redis; expires
--   probe              string  written to see that Redis takes writes; expires
--   commissions        list    ids of the requests that dispatchers have sent to any worker
--   commission:<id>    string  one such request; expires
--   taken:<id>         string  the process that serves that request; expires
--   outcome:<id>       string  the worker's response to that request; expires
--
-- Work moves from `due` to `offered` to `leased`, and is never in two of them.
--
--   due:<account>      zset    work, by when it may start
--   offered            zset    work whose job is on the queue, by when that was published
--   leased             zset    work being run, by when its lease ends
--   busy:<account>     set     the account's offered and leased work, each of which takes a slot
--   yielded:<account>  set     those of them that only wait for AWS, and take none
--   backoff:<account>  string  exists while the account backs off
--   accounts           zset    accounts with due work, by when to look at them
--   parked             set     work that would be due if it were not paused
--   checks             zset    stacks with drift checks, which become due when all else is under way
--
-- The fields of `work:<work>`. Times are milliseconds on Redis's clock.
--
-- Scheduling
--   generation            counts the times that the work was enqueued
--   run_generation        `generation` as the current or last run claimed it. If the two differ
--                         when that run ends, the work runs again
--   checking              `generation` when a drift check made the work due. While the two are
--                         equal, the run is a check
--   due_at                when the offered work became due
--   changing_since        when the current burst of events began
--   settled_at            when work that changed during a run may start again
--   nudged                set when a dependency has changed, until a run has succeeded
--   skipped               JSON: stamp -> change, for the versions whose events were answered because
--                         the account was set aside, until a run has dealt with them
--   drift_at              when the next scheduled check is due
--   drift_edition         counts changes to the drift schedules and their timer
-- The current run
--   run, worker           the ids of the run and of its worker's process. They stay if the run is lost
--   claimed_at            when the run began
--   lapsed_run            the run before this one, if it was lost
--   attempts              tries since the work was last done. A postponed run is no try
--   made                  JSON: the changes that those earlier tries made
--   postponed_at          when the work was first postponed, if every run since has been
--   note                  why the work waits, for `status`
--   unsaved_at            since when the newest state has existed only on a worker's disk
--   cancel                JSON: the result for cancelled events. Set while the run is to stop
--   cancelled_generation  `generation` at that cancellation
-- Freezes
--   frozen                JSON: the versions that a freeze holds. It may be empty in format 1
--   thawed                when someone overrode the freeze, until a run has used the override
--   overridden            `frozen` as it was at that moment
-- What runs have left
--   health                JSON: what has failed and what has drifted. Only evidence changes it
--   last_outcome          JSON: how the last run ended, drift reports aside
--   drift                 JSON: the verdict of the last drift check
--   verdict, report       JSON: the stack's last result
--   last_run              the id of the last run whose log was kept
--   quiet_run             the id of the last run whose log was not kept
--   changed_at            when a run last made a history entry
--   state                 the digest of the state's version, as the last run left it
--   expiring              JSON: the next expiries
--   needs                 JSON: the stacks that this one depends on
--   plain_variables       JSON: a module's stamp, and its variables that are not sensitive
--   name_servers          the digest of the zone's name servers

local call = redis.call

-- JSON's null becomes nil. Users' documents arrive as strings and are never decoded here.
local function without_nulls(value)
  for name, member in pairs(value) do
    if member == cjson.null then
      value[name] = nil
    elseif type(member) == 'table' then
      without_nulls(member)
    end
  end
  return value
end
local args = without_nulls(cjson.decode(ARGV[1]))

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function key(family, member)
  return PREFIX .. family .. (member and ':' .. member or '')
end

local function account_of(work)
  return work:match('^[^/]+')
end

local function is_dry_run(work)
  return work:find('#') ~= nil
end

-- As text, since Lua would print so large a number with an exponent.
local function stamp_of(entry)
  return entry and entry:match('"stamp":(%d+)')
end

local function has_lease(work, run)
  return call('GET', key('lease', work)) == run
end

-- Whether the work is neither due, offered nor leased.
local function is_idle(work)
  local account = account_of(work)
  return call('SISMEMBER', key('busy', account), work) == 0 and not call('ZSCORE', key('due', account), work)
end

-- Whether a string key or hash field still has the value that was read, or is still absent.
local function unchanged(value, expected)
  return value == (expected or false)
end

-- Tells the dispatchers' status caches to read the stack again.
local function touch(work)
  if not is_dry_run(work) then
    call('ZADD', key('touched'), now, work)
  end
end

local function schedule(work, at)
  local account = account_of(work)
  touch(work)
  call('ZADD', key('due', account), 'GT', at, work)
  call('ZADD', key('accounts'), 'LT', at, account)
end

-- Notes that the work has changed. Idle work starts at once. Work that keeps changing waits for
-- `settle.quiet` without a change, or `settle.limit` in all, so that a burst makes few runs.
local function enqueue(work, settle)
  local state, account = key('work', work), account_of(work)
  call('HINCRBY', state, 'generation', 1)
  touch(work)
  local busy = call('SISMEMBER', key('busy', account), work) == 1
  local at = now
  if settle and (busy or call('ZSCORE', key('due', account), work)) then
    call('HSETNX', state, 'changing_since', now)
    at = math.min(now + settle.quiet, call('HGET', state, 'changing_since') + settle.limit)
  end
  if busy then
    call('HSET', state, 'settled_at', at)
  else
    schedule(work, at)
  end
end

-- Enqueues the stacks of an index, so that they read their dependencies again.
local function requeue_index(index)
  for _, stack in ipairs(call('SMEMBERS', key('index', index))) do
    if call('SISMEMBER', key('stacks'), stack) == 1 then
      call('HSET', key('work', stack), 'nudged', now)
      -- An override of a freeze was for the inputs from before.
      call('HDEL', key('work', stack), 'thawed', 'overridden')
      enqueue(stack)
    else
      -- Format 1 kept no `indexed:<work>`, so a removed stack can still be listed.
      call('SREM', key('index', index), stack)
    end
  end
end

-- A user is in many accounts, and has an index for each. Format 1 had one for all of them.
local function requeue_dependants(work, resources)
  for _, resource in ipairs(resources) do
    requeue_index('dependants of ' .. resource)
    if resource:find('^iam_user/') then
      requeue_index('dependants of ' .. resource .. ' in ' .. account_of(work))
    end
  end
end

local function look_at_account(account)
  if call('EXISTS', key('due', account)) == 1 then
    call('ZADD', key('accounts'), 'LT', now, account)
  end
end

-- Frees the work's slot among its account's concurrent runs.
local function free_slot(work)
  local account = account_of(work)
  touch(work)
  call('ZREM', key('leased'), work)
  call('SREM', key('busy', account), work)
  call('SREM', key('yielded', account), work)
  look_at_account(account)
end

local function add_to_history(entries)
  for _, entry in ipairs(entries) do
    call('XADD', key('history'), '*', 'deed', entry)
  end
end
