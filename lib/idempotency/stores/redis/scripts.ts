import { hash } from 'node:crypto';

export interface Script {
  readonly text: string;
  readonly sha: string;
}

const script = (text: string): Script => ({ text, sha: hash('sha1', text) });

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
 * ARGV has seven values for each key: the expected owner (empty for a vacant key) and its highest revision, then the
 * new record's owner, revision, leaseMs, lifeMs and text. That is its content and, after a line break, any response.
 * The reply has 1 for each put that was written, and a snapshot for each other one.
 *
 * A full server lets a script finish once its first write has passed, and DEL always passes. So it rejects new keys,
 * and still stores the response of work that is already done.
 */
export const PUT = script(`${READ}
local function put(key, expectedOwner, maxRevision, newOwner, newRevision, leaseMs, lifeMs, text)
  local owner, revision, expiresAtMs = unpack(redis.call('HMGET', key, 'owner', 'revision', 'expiresAtMs'))
  if expectedOwner == '' then
    if owner and tonumber(expiresAtMs) > now then return snapshot(key) end
  elseif owner ~= expectedOwner or tonumber(revision) > tonumber(maxRevision) or redis.call('HEXISTS', key, 'response') == 1 then
    return snapshot(key)
  end
  if owner then redis.call('DEL', key) end
  local split = text:find('\\n', 1, true)
  redis.call('HSET', key, 'owner', newOwner, 'revision', newRevision, 'leaseEndsAtMs', now + leaseMs,
    'expiresAtMs', now + lifeMs, 'content', split and text:sub(1, split - 1) or text)
  if split then redis.call('HSET', key, 'response', text:sub(split + 1)) end
  redis.call('PEXPIREAT', key, now + lifeMs)
  return 1
end
local replies = {}
for index, key in ipairs(KEYS) do replies[index] = put(key, unpack(ARGV, index * 7 - 6, index * 7)) end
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
