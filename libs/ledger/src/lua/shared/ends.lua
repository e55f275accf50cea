-- How runs and plans end.

-- Stores a run's outcome for `keep` milliseconds. Returns the stored text.
local function end_run(work, run, ending, keep)
  local current, claimed_at, attempts, lapsed_run =
    unpack(call('HMGET', key('work', work), 'run', 'claimed_at', 'attempts', 'lapsed_run'))
  ending.run_id, ending.work, ending.ended_ms = run, work, now
  if current == run then
    ending.started_ms, ending.attempt = tonumber(claimed_at), tonumber(attempts)
    ending.after_lost_run = lapsed_run or nil
  end
  local text = cjson.encode(ending)
  call('SET', key('run_end', run), text, 'PX', keep)
  return text
end

-- Ends a run as lost, unless it has an outcome. `lost` is {ending, audit, keep}.
local function end_lost_run(work, run, lost)
  local state = key('work', work)
  local current, last = unpack(call('HMGET', state, 'run', 'last_run'))
  if last == run or call('EXISTS', key('run_end', run), key('run', run)) > 0 then
    return
  end
  local text = end_run(work, run, cjson.decode(lost.ending), lost.keep)
  if current == run then
    call('HSET', state, 'last_outcome', text, 'last_run', run)
    touch(work)
  end
  if not is_dry_run(work) then
    local entry = cjson.decode(lost.audit)
    entry.scopes, entry.run_id = {work}, run
    add_to_history({cjson.encode(entry)})
  end
end

-- Notes how a plan ended, and copies its changes for whoever looks it up later. The first end
-- counts, unless `overrules` is set.
local function end_plan(work, id, ending, overrules)
  local plan = key('plan', id)
  call('HSETNX', plan, 'held', call('HGET', key('plans', work), id) or '')
  if ending then
    call(overrules and 'HSET' or 'HSETNX', plan, 'end', ending)
  end
end
