import { PermanentStoreError } from '../../core/errors.js';
import { checkOptions, type Rule, TEXT } from '../../core/rules.js';
import { type Put, type PutResult, type Store, type Taken, WRITTEN } from '../../core/store.js';
import { contentOf, takenBy } from '../content.js';
import { gatherPuts } from '../gather.js';
import { awaitConnection, evaluate, isConnecting, isRedisClient, type RedisClient } from './client.js';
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

const DURABILITY: Rule = ['"disk", "replicas" or "service"', (it) => /^(disk|replicas|service)$/.test(String(it))];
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
  const confirm = durability === 'service' ? undefined : confirmer(client, prefix, durability === 'disk');
  let isCluster = false;
  let policy: { readonly checked: Promise<void>; readonly untilMs: number } | undefined;

  async function putMany(puts: readonly Put[]): Promise<PutResult[]> {
    const keys = puts.map(({ record }) => prefix + record.id);
    const replies = await evaluate(client, PUT, keys, puts.map(textOfPut)).catch((error: unknown) => {
      // Many services put a cluster behind one address, so only the server can tell.
      isCluster ||= /CROSSSLOT|same slot/i.test(String(error));
      throw error;
    });
    return (replies as unknown[]).map((reply) => (Array.isArray(reply) ? takenOf(reply) : WRITTEN));
  }
  const putOne = async (put: Put) => (await putMany([put]))[0] as PutResult;
  const putTogether = gatherPuts({ maxSize: 100, putOne, putMany });

  return {
    mayLoseWrites: true,

    get: async (id) => takenOf((await evaluate(client, GET, [prefix + id], [])) as unknown[]),

    async put(record, expected, _writes, deadline) {
      if (expected.kind === 'vacant') {
        // An offline driver queues commands. This one would be sent after its caller had left, and hold the key.
        if (isConnecting(client)) await awaitConnection(client, deadline);
        if (!policy || policy.untilMs <= performance.now()) {
          const checked = checkEvictionPolicy(client, prefix + record.id);
          policy = { checked, untilMs: performance.now() + POLICY_CHECK_MS };
        }
        await policy.checked;
      }
      const result = await (isCluster ? putOne : putTogether)({ record, expected }, deadline);
      if (record.durable && (result.kind !== 'taken' || result.record?.owner === record.owner)) await confirm?.(record);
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

function textOfPut({ record, expected }: Put): string {
  const { owner, revision, leaseMs, lifeMs, response } = record;
  const condition = expected.kind === 'owned' ? `${expected.owner} ${expected.maxRevision}` : ' ';
  const text = `${condition} ${owner} ${revision} ${leaseMs} ${lifeMs}\n${contentOf(record)}`;
  return response === undefined ? text : `${text}\n${response}`;
}

// A client may be set to give Buffers, and nil becomes null or, in RESP3, false.
const textOf = (value: unknown) => (value === null || value === false ? undefined : String(value));

const takenOf = ([now, content, leaseEndsAtMs, expiresAtMs, response]: unknown[]): Taken =>
  takenBy(textOf(content), textOf(response), { now, leaseEndsAtMs, expiresAtMs });
