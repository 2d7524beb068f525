#!lua
-- Stores one chunk of the next snapshot.
local lease, staged = KEYS[1], KEYS[5]
local fence, index, chunk = ARGV[1], ARGV[2], ARGV[3]

if redis.call('GET', lease) ~= fence then
  return 'fenced'
end
if index == '0' then
  redis.call('UNLINK', staged)
end
redis.call('HSET', staged, index, chunk)
redis.call('EXPIRE', staged, 600)
return 'done'
