-- Adds a version to each of some resources, and drops the oldest with the documents that only they had.
for _, it in ipairs(args.versions) do
  local versions, documents = key('versions', it.key), key('documents', it.key)
  for digest, document in pairs(it.documents) do
    -- What was sent is never replaced by what is put together from its stacks.
    call('HSETNX', documents, digest, document)
  end
  if call('LPUSH', versions, it.version) > it.kept then
    call('LTRIM', versions, 0, it.kept - 1)
    local used = {}
    for _, text in ipairs(call('LRANGE', versions, 0, -1)) do
      local version = cjson.decode(text)
      used[version.before or ''], used[version.after or ''] = true, true
    end
    for _, field in ipairs(call('HKEYS', documents)) do
      if not used[field:match('^%S+')] then
        call('HDEL', documents, field)
      end
    end
  end
  call('ZADD', key('versioned'), now + args.keep, it.key)
  call('SADD', key('changed_by', args.change), it.key)
  for _, family in ipairs({'versions', 'documents', 'decisions'}) do
    call('PEXPIRE', key(family, it.key), args.keep)
  end
end
call('PEXPIRE', key('changed_by', args.change), args.keep)
call('ZREMRANGEBYSCORE', key('versioned'), '-inf', now)
call('PEXPIRE', key('versioned'), args.keep)
