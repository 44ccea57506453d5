import { PermanentStoreError } from '../../core/errors.js';
import { checkOptions, type Rule, TEXT } from '../../core/rules.js';
import { type Put, type Snapshot, type Store, type Taken, WRITTEN, type Written } from '../../core/store.js';
import { gatherPuts } from '../gather.js';
import { awaitConnection, evaluate, isRedisClient, type RedisClient } from './client.js';
import { confirmer } from './durability.js';
import { EVICTION_POLICY, GET, PUT } from './scripts.js';

export interface RedisStoreOptions {
  /**
   * Starts the name of each Redis key.
   * @default 'idempotency:'
   */
  readonly prefix?: string;
  /**
   * What must have the mark of `atMostOnce` before the work starts.
   * - `disk`: the primary's append-only file, and every replica.
   * - `replicas`: every replica. For a service that replaces a failed primary with a replica, such as ElastiCache.
   * - `service`: nothing more. For a service that confirms only durable writes, such as MemoryDB.
   * @default 'disk'
   */
  readonly durability?: 'disk' | 'replicas' | 'service';
}

const DURABILITY: Rule = [
  '"disk", "replicas" or "service"',
  (value) => /^(disk|replicas|service)$/.test(String(value)),
];
const POLICY_CHECK_MS = 1000;

/** Keeps keys in Redis or Valkey. It has no `write` and no `transaction`. You open and close `client`. */
export function redisStore(client: RedisClient, options: RedisStoreOptions = {}): Store<never> {
  if (!isRedisClient(client)) {
    throw new TypeError(
      'redisStore: give it a client of ioredis, iovalkey or node-redis. If you have a promise of one, await it. ' +
        'For Upstash, connect one of these to its rediss:// address.',
    );
  }
  checkOptions('redisStore', options, { prefix: TEXT, durability: DURABILITY });
  const { prefix = 'idempotency:', durability = 'disk' } = options;
  const confirm = durability === 'service' ? undefined : confirmer(client, durability);
  let isCluster = false;
  let policy: { readonly checked: Promise<void>; readonly untilMs: number } | undefined;

  async function send(puts: readonly Put[]): Promise<(Written | Taken)[]> {
    const keys = puts.map(({ record }) => prefix + record.id);
    const replies = (await evaluate(client, PUT, keys, puts.flatMap(valuesOf))) as unknown[];
    return replies.map((reply) => (Array.isArray(reply) ? { kind: 'taken', ...toSnapshot(reply) } : WRITTEN));
  }

  const putOne = async (put: Put) => (await send([put]))[0] as Written | Taken;
  const putTogether = gatherPuts({
    maxSize: 100,
    putOne,
    putMany: (puts) =>
      send(puts).catch((error: unknown) => {
        // Many services put a cluster behind one address, so only the server can tell.
        isCluster ||= /CROSSSLOT|same slot/i.test(String(error));
        throw error;
      }),
  });

  return {
    mayLoseWrites: true,

    get: async (id) => toSnapshot((await evaluate(client, GET, [prefix + id], [])) as unknown[]),

    async put(record, expected, _writes, deadline) {
      const key = prefix + record.id;
      if (expected.kind === 'vacant') {
        // An offline driver queues commands. This one would be sent after its caller had left, and hold the key.
        await awaitConnection(client, deadline);
        if (!policy || policy.untilMs <= performance.now()) {
          policy = { checked: checkEvictionPolicy(client, key), untilMs: performance.now() + POLICY_CHECK_MS };
        }
        await policy.checked;
      }
      const result = await (isCluster ? putOne : putTogether)({ record, expected }, deadline);
      if (record.durable && (result.kind === 'written' || result.record?.owner === record.owner)) {
        await confirm?.(key, record);
      }
      return result;
    },
  };
}

async function checkEvictionPolicy(client: RedisClient, key: string): Promise<void> {
  const policy = String(await evaluate(client, EVICTION_POLICY, [key], []));
  if (policy === 'noeviction') return;
  throw new PermanentStoreError(
    `Redis has maxmemory-policy ${policy}, so it may drop a key, whose request would then run again. ` +
      'Set maxmemory-policy to noeviction, or keep these keys on another server than your cache.',
  );
}

function valuesOf({ record, expected }: Put): string[] {
  const { leaseMs, lifeMs, response, durable, ...content } = record;
  const text = response === undefined ? JSON.stringify(content) : `${JSON.stringify(content)}\n${response}`;
  const condition = expected.kind === 'owned' ? [expected.owner, expected.maxRevision] : ['', ''];
  return [...condition, content.owner, content.revision, leaseMs, lifeMs, text].map(String);
}

// A client may be set to give Buffers, and nil becomes null or, in RESP3, false.
const textOf = (value: unknown) => (value === null || value === false ? undefined : String(value));

function toSnapshot([now, content, leaseEndsAtMs, expiresAtMs, response]: unknown[]): Snapshot {
  const nowMs = Number(now);
  const record = JSON.parse(textOf(content) ?? 'null');
  if (!record) return { record: undefined, nowMs };
  record.leaseEndsAtMs = Number(leaseEndsAtMs);
  record.expiresAtMs = Number(expiresAtMs);
  record.response = textOf(response);
  return { record, nowMs };
}
