#!lua flags=allow-oom
-- Keeps a member in a group, and returns the live members. A member's score
-- is when it expires by this server's clock, in milliseconds.
local group = KEYS[1]
local member, ttl = ARGV[1], tonumber(ARGV[2])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', group, now + ttl, member)
redis.call('ZREMRANGEBYSCORE', group, '-inf', now)
return redis.call('ZRANGE', group, 0, -1)
