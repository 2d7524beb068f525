#!lua flags=allow-oom
-- Takes, extends or, with no time to live, ends a lease. It runs on a full
-- server too, so that models keep their writers until there is room again.
local lease = KEYS[1]
local fence, ttl, take = ARGV[1], ARGV[2], ARGV[3] == '1'

local holder = redis.call('GET', lease)
if holder ~= fence and (holder or not take) then
  return 0
end
if ttl == '0' then
  redis.call('DEL', lease)
else
  redis.call('SET', lease, fence, 'PX', ttl)
end
return 1
