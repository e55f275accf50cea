-- Makes the edits that give accounts new names, unless those accounts or the edited values have
-- changed since they were read. All old names go before any new one comes, so two can be swapped.
for _, list in ipairs({call('ZRANGE', key('leased'), 0, -1), call('ZRANGEBYSCORE', key('touched'), args.since, '+inf')}) do
  for _, work in ipairs(list) do
    if args.renames[account_of(work)] then
      return false
    end
  end
end
for _, edit in ipairs(args.edits) do
  if call('EXISTS', edit.key) == 0 then
    return false
  end
  for _, item in ipairs(edit.items) do
    if edit.type == 'zset' then
      item.score = call('ZSCORE', edit.key, item.name)
    end
    local is_same = item.score
      or edit.type == 'set' and call('SISMEMBER', edit.key, item.name) == 1
      or edit.type == 'hash' and call('HGET', edit.key, item.name) == item.expected
      or edit.type == 'string' and call('GET', edit.key) == item.expected
    if not is_same then
      return false
    end
  end
end
for _, stop in ipairs(args.stops) do
  if call('HGET', key('stops', stop.scope), stop.name) ~= stop.expected then
    return false
  end
end
local was_set_aside = store_accounts()
if not was_set_aside then
  return false
end

local REMOVE = {hash = 'HDEL', set = 'SREM', zset = 'ZREM'}
for index, edit in ipairs(args.edits) do
  edit.ttl = call('PTTL', edit.key)
  for _, item in ipairs(REMOVE[edit.type] and edit.items or {}) do
    call(REMOVE[edit.type], edit.key, item.name)
  end
  if edit.key ~= edit.to and call('EXISTS', edit.key) == 1 then
    edit.moving = key('renaming', index)
    call('RENAME', edit.key, edit.moving)
  end
end
for _, edit in ipairs(args.edits) do
  if edit.moving then
    call('RENAME', edit.moving, edit.to)
  end
end
for _, edit in ipairs(args.edits) do
  for _, item in ipairs(edit.items) do
    if edit.type == 'hash' then
      call('HSET', edit.to, item.to, item.value)
    elseif edit.type == 'set' then
      call('SADD', edit.to, item.to)
    elseif edit.type == 'zset' then
      call('ZADD', edit.to, item.score, item.to)
    else
      call('SET', edit.to, item.value)
    end
  end
  if edit.ttl > 0 then
    call('PEXPIRE', edit.to, edit.ttl)
  end
end

for _, stop in ipairs(args.stops) do
  set_stop(stop.scope, stop.name, nil)
  if stop.name == 'pause' then
    call('HDEL', key('pauses'), stop.scope)
  end
end
for _, stop in ipairs(args.stops) do
  set_stop(stop.to_scope, stop.to, stop.value)
  if stop.to == 'pause' then
    call('HSET', key('pauses'), stop.to_scope, stop.value)
  end
end

local were_set_aside = {}
for account in pairs(was_set_aside) do
  were_set_aside[args.renames[account] or account] = true
end
for old, new in pairs(args.renames) do
  call('DEL', key('backoff', old))
  for _, stack in ipairs(stacks_of(new)) do
    touch(stack)
  end
  -- The jobs on the queue have the old name, so these are to be sent again at once.
  for _, work in ipairs(call('SMEMBERS', key('busy', new))) do
    call('ZADD', key('offered'), 'XX', 0, work)
  end
  look_at_account(new)
end
update_stacks(were_set_aside)
return true
