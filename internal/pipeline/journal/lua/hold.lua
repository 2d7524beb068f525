#!lua flags=allow-oom
-- Takes, extends or, with no time to live, ends leases, and returns the indices
-- of those that it refused, from 0. It runs on a full server too, so that models
-- keep their writers until there is room again.
local ttl, take = ARGV[1], ARGV[2] == '1'

local refused = {}
for i, lease in ipairs(KEYS) do
  local fence, holder = ARGV[i + 2], redis.call('GET', lease)
  if holder ~= fence and (holder or not take) then
    table.insert(refused, i - 1)
  elseif ttl == '0' then
    redis.call('DEL', lease)
  else
    redis.call('SET', lease, fence, 'PX', ttl)
  end
end
return refused
