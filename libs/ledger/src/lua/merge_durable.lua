-- Takes the bucket's copies of durable values where they are newer, and notes which values it has.
for _, copy in ipairs(args.copies) do
  local stamp = durable_stamp(copy)
  if stamp < copy.stamp then
    set_durable(copy, copy.stamp)
  end
  call(stamp <= copy.stamp and 'SREM' or 'SADD', key('durable_unsaved'), copy.folder .. ' ' .. copy.name)
end
return true
