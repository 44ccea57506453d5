import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { idempotent } from '../../lib/idempotency/index.js';
import { postgresStore } from '../../lib/idempotency/stores/postgres/index.js';
import { redisStore } from '../../lib/idempotency/stores/redis/index.js';
import { importRelease, RELEASES } from '../support/releases.js';
import { openPool, startPostgres } from './support/postgres.js';
import { startRedis } from './support/redis.js';
import { CLIENTS, close } from './support/redis-clients.js';

const TEXT = 'Zahlung für 支払い \0 \t \n';
const stores = {};
let released;
let stop;

beforeAll(async () => {
  const files = ['index.ts', 'stores/postgres/index.ts', 'stores/redis/index.ts'];
  released = await importRelease(RELEASES[2], ...files.map((file) => `lib/idempotency/${file}`));
  const [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
  const [pool, client] = [openPool(postgres.url), CLIENTS.ioredis(redis.url)];
  await released.postgresStore(pool).createTable();
  stores.PostgreSQL = [released.postgresStore(pool), postgresStore(pool)];
  stores.Redis = [released.redisStore(client), redisStore(client)];
  stop = async () => {
    await Promise.all([pool.end(), close(client)]);
    await Promise.all([postgres.stop(), redis.stop()]);
  };
});
afterAll(() => stop());

describe.each(['PostgreSQL', 'Redis'])('on %s', (name) => {
  /** One handler under the released code and under today's, on the same server. */
  const versionsOf = (handler) =>
    [released.idempotent, idempotent].map((wrap, index) =>
      wrap(handler, { name: 'order', key: String, store: stores[name][index], onOutcome() {} }),
    );

  test('a response that either version stored is replayed by the other', async () => {
    const [old, current] = versionsOf(() => TEXT + randomUUID());
    expect(await old('by old')).toBe(await current('by old'));
    expect(await current('by current')).toBe(await old('by current'));
  });

  test('an unfinished key of the release resumes with its id, its steps and their keys', async () => {
    const [attempts, ran] = [[], []];
    const [old, current] = versionsOf(async (_key, { operationId, attempt, step }) => {
      const results = [];
      for (let index = 0; index < 20; index++) {
        results.push(await step(`item ${index}`, () => `${TEXT.repeat(40)}${ran.push(index)}`));
      }
      await step('charge', (key) => {
        attempts.push({ operationId, results, key });
        if (attempt < 3) throw new Error('No reply');
      });
    });
    await expect(old('steps')).rejects.toThrow('No reply');
    await expect(current('steps')).rejects.toThrow('No reply');
    await current('steps');
    expect([ran.length, attempts]).toEqual([20, Array(3).fill(attempts[0])]);
  });

  test('an atMostOnce step that the release began does not run again', async () => {
    const [old, current] = versionsOf((_key, { step }) =>
      step('email', () => Promise.reject(new Error('No reply')), { atMostOnce: true }),
    );
    await expect(old('email')).rejects.toThrow('No reply');
    await expect(current('email')).rejects.toMatchObject({ code: 'idempotency_outcome_unknown' });
  });
});
