import { hash } from 'node:crypto';

const script = (text: string) => ({ text, sha: hash('sha1', text) });

export type Script = ReturnType<typeof script>;

// A key's record is one hash. Its snapshot is the server's time, then the hash's fields, of which a missing one is nil.
const READ = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function snapshot(key)
  return {now, unpack(redis.call('HMGET', key, 'content', 'leaseEndsAtMs', 'expiresAtMs', 'response'))}
end`;

export const GET = script(`${READ}
return snapshot(KEYS[1])`);

/**
 * ARGV has one text for each key, since drivers are slow with many values. Its first line has the expected owner (empty
 * for a vacant key) and its highest revision, then the new record's owner, revision, leaseMs and lifeMs. The second is
 * the content, and the rest is any response. The reply has 1 for each put that was written, or else a snapshot.
 *
 * A full server lets a script finish once its first write has passed, and DEL always passes. So it rejects new keys,
 * and still stores the response of work that is already done.
 */
export const PUT = script(`${READ}
local function put(key, text)
  local expectedOwner, maxRevision, newOwner, newRevision, leaseMs, lifeMs, content, rest =
    text:match('^(%S*) (%S*) (%S+) (%S+) (%S+) (%S+)\\n([^\\n]*)()')
  local owner, revision, expiresAtMs = unpack(redis.call('HMGET', key, 'owner', 'revision', 'expiresAtMs'))
  if expectedOwner == '' then
    if owner and tonumber(expiresAtMs) > now then return snapshot(key) end
  elseif owner ~= expectedOwner or tonumber(revision) > tonumber(maxRevision) or redis.call('HEXISTS', key, 'response') == 1 then
    return snapshot(key)
  end
  if owner then redis.call('DEL', key) end
  redis.call('HSET', key, 'owner', newOwner, 'revision', newRevision, 'leaseEndsAtMs', now + leaseMs,
    'expiresAtMs', now + lifeMs, 'content', content)
  if rest <= #text then redis.call('HSET', key, 'response', text:sub(rest + 1)) end
  redis.call('PEXPIREAT', key, now + lifeMs)
  return 1
end
local replies = {}
for index, key in ipairs(KEYS) do replies[index] = put(key, ARGV[index]) end
return replies`);

/** Asks the node that holds a key. Managed servers often forbid CONFIG and allow INFO. */
export const EVICTION_POLICY = script(`
local memory = redis.pcall('INFO', 'memory')
return type(memory) == 'string' and memory:match('maxmemory_policy:(%S+)') or 'noeviction'`);

/** The key with the prefix that the client adds. */
export const FULL_NAME = script('return KEYS[1]');

/** Makes a write that changes nothing, if the record has the owner and at least the revision in ARGV. */
export const TOUCH = `
local owner, revision, expiresAtMs = unpack(redis.call('HMGET', KEYS[1], 'owner', 'revision', 'expiresAtMs'))
if owner ~= ARGV[1] or tonumber(revision) < tonumber(ARGV[2]) then return 0 end
return redis.call('PEXPIREAT', KEYS[1], expiresAtMs)`;
