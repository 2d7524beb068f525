#!lua
-- Commits an update. Redis does not roll back, so every check comes before the
-- first write, and the line above makes a full server refuse the whole script.
-- Record numbers stay strings, because Lua's numbers are doubles.
local lease, manifest, changes, snapshot, staged = unpack(KEYS)
local fence, old, new, change, number, chunks, keep_from, channel, name = unpack(ARGV)

if fence ~= '' and redis.call('GET', lease) ~= fence then
  return 'fenced'
end
local present = redis.call('GET', manifest) or ''
if present == new then
  return 'done'
end
if present ~= old or chunks ~= '0' and redis.call('HLEN', staged) ~= tonumber(chunks) then
  return 'raced'
end

if change ~= '' then
  local added = redis.pcall('XADD', changes, number .. '-0', 'change', change)
  if type(added) == 'table' and added.err then
    -- The stream is ahead of the manifest, or is no stream. A manifest that
    -- fails its checksum makes the writer repair the journal.
    new = 'damaged'
  end
elseif chunks ~= '0' then
  redis.call('UNLINK', snapshot)
  redis.call('RENAME', staged, snapshot)
  redis.call('PERSIST', snapshot)
  if keep_from == '0' then
    redis.call('UNLINK', changes)
  else
    redis.call('XTRIM', changes, 'MINID', keep_from)
  end
end
redis.call('SET', manifest, new)

-- A sweep also wakes followers, so a user who may not publish only slows them down.
redis.pcall('PUBLISH', channel, name)
return new == 'damaged' and 'raced' or 'done'
