-- The fleet's list of accounts.

local function stacks_of(account)
  local stacks = {}
  for _, stack in ipairs(call('SMEMBERS', key('stacks'))) do
    if account_of(stack) == account then
      stacks[#stacks + 1] = stack
    end
  end
  return stacks
end

local function replace_hash(name, fields)
  call('DEL', key(name))
  for field, value in pairs(fields) do
    call('HSET', key(name), field, value)
  end
end

-- Stores the list, unless it has changed since it was read. Returns the accounts that were set aside.
local function store_accounts()
  if not write_durable(args.durable) then
    return false
  end
  call('SET', key('accounts_version'), string.format('%.0f', durable_stamp(args.durable[1])))
  local was_set_aside = {}
  for _, account in ipairs(call('HKEYS', key('set_aside'))) do
    was_set_aside[account] = true
  end
  replace_hash('set_aside', args.set_aside)
  replace_hash('account_warnings', args.warnings)
  add_to_history(args.audit)
  return was_set_aside
end

-- Answers the events that wait in accounts that are set aside, and resumes the accounts that are back.
-- Work that a freeze holds runs again if its account has other labels.
local function update_stacks(was_set_aside)
  if next(was_set_aside) == nil and next(args.set_aside) == nil and next(args.relabelled) == nil then
    return
  end
  for _, stack in ipairs(call('SMEMBERS', key('stacks'))) do
    local account = account_of(stack)
    if args.set_aside[account] then
      call('HSET', key('work', stack), 'note', cjson.decode(args.set_aside[account]).verdict.message)
      touch(stack)
      if call('EXISTS', key('waiters', stack)) == 1 then
        enqueue(stack)
      end
    elseif was_set_aside[account] then
      call('HDEL', key('work', stack), 'note')
      touch(stack)
      if call('SREM', key('parked'), stack) == 1 then
        schedule(stack, now)
      end
    end
    if args.relabelled[account] and call('HEXISTS', key('work', stack), 'frozen') == 1 then
      enqueue(stack)
    end
  end
end
