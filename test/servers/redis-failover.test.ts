import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClientPool, createSentinel } from 'redis';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { redisStore } from '../../lib/idempotency/stores/redis/index.js';
import { gate } from '../support/library.js';
import { freePort, locate, startProgram } from './support/program.js';
import { DURABLE, VALKEY } from './support/redis.js';
import { CLIENTS, connect, ownServer } from './support/redis-clients.js';
import { startRelay } from './support/relay.js';
import { counted } from './support/work.js';

const AT_MOST_ONCE = { atMostOnce: true };
const keysOf = (length) => Array.from({ length }, () => randomUUID());
const permanent = (pattern) => ({ name: 'PermanentStoreError', message: expect.stringMatching(pattern) });

let logged;
beforeEach(() => {
  logged = vi.spyOn(console, 'error').mockImplementation(() => {});
});
afterEach(() => vi.restoreAllMocks());

/** A primary, a replica that gets its writes 200 ms late, and one address that leads to whichever is the primary. */
async function replicated(settings, path) {
  const primary = await ownServer({ ...settings, 'repl-diskless-sync-delay': 0 }, path);
  const link = await startRelay(primary.port);
  const replica = await ownServer({ ...settings, replicaof: ['127.0.0.1', link.port] }, path);
  await expect.poll(() => primary.call('INFO', 'replication')).toContain('state=online');
  await primary.call('SET', 'synced', 'yes');
  await expect.poll(() => replica.call('GET', 'synced')).toBe('yes');
  link.onReply = (_chunk, send) => setTimeout(send, 200);
  const address = await startRelay(primary.port);
  return {
    primary,
    link,
    address,
    url: `redis://127.0.0.1:${address.port}`,
    async failOver() {
      link.cut();
      await primary.kill();
      await replica.call('REPLICAOF', 'NO', 'ONE');
      address.target = replica.port;
    },
  };
}

/** Pays at a provider that charges once for each key that it is given, by a step's key and by the operation's id. */
function payments(store) {
  const charges = new Set();
  const work = counted(store, async ({ operationId, step }) => {
    charges.add(operationId);
    await step('charge', (key) => void charges.add(key));
  });
  return Object.assign(work, { charges });
}

const retried = (work, key) => vi.waitFor(() => work.send(key), { timeout: 30_000 });

describe.each([['Redis', undefined], ...(VALKEY ? [['Valkey', VALKEY]] : [])])('%s', (_name, path) => {
  test('a failover that loses keys charges nobody twice', async () => {
    const servers = await replicated({}, path);
    const work = payments(redisStore(await connect('ioredis', servers.url)));
    const keys = keysOf(100);
    await Promise.all(keys.slice(0, 50).map(work.send));
    servers.link.onReply = () => {};
    await Promise.all(keys.slice(50).map(work.send));
    await servers.failOver();
    await Promise.all(keys.map((key) => retried(work, key)));
    expect(work.runs).toBeGreaterThanOrEqual(150);
    expect(work.charges.size).toBe(200);
  });

  test('kill -9 with stock settings loses every key and charges nobody twice, and atMostOnce is refused', async () => {
    const server = await ownServer({ save: ['3600', '1', '300', '100', '60', '10000'] }, path);
    const store = redisStore(await connect('ioredis', server.url));
    const work = payments(store);
    const keys = keysOf(51);
    await Promise.all(keys.map(work.send));
    await server.kill();
    await server.restart();
    await Promise.all(keys.map((key) => retried(work, key)));
    expect([work.runs, work.charges.size]).toEqual([102, 102]);

    const effect = vi.fn();
    const whole = counted(store, effect, AT_MOST_ONCE);
    const stepped = counted(store, ({ step }) => step('email', effect, AT_MOST_ONCE));
    await expect(whole.send('whole')).rejects.toMatchObject(permanent('appendonly to yes'));
    await expect(stepped.send('step')).rejects.toMatchObject(permanent('appendonly to yes'));
    expect(effect).not.toHaveBeenCalled();

    await server.call('CONFIG', 'SET', 'appendonly', 'yes', 'appendfsync', 'always');
    await Promise.all([retried(whole, 'whole'), retried(stepped, 'step')]);
    expect(effect).toHaveBeenCalledTimes(2);
  });

  test.each([
    ['ioredis', DURABLE, 'disk'],
    ['node-redis', {}, 'replicas'],
  ])('with %s, what atMostOnce has begun does not run again after a failover', async (driver, settings, durability) => {
    const servers = await replicated(settings, path);
    const store = redisStore(await connect(driver, servers.url), { durability });
    let effects = 0;
    const effect = () => {
      // The replica gets nothing that is written after the last effect has begun.
      if (++effects === 20) servers.link.onReply = () => {};
      throw new Error('No reply');
    };
    const whole = counted(store, effect, AT_MOST_ONCE);
    const stepped = counted(store, ({ step }) => step('email', effect, AT_MOST_ONCE));
    const sendAll = () =>
      Promise.allSettled(Array.from({ length: 20 }, (_, n) => (n % 2 ? whole : stepped).send(`${n}`)));
    await sendAll();
    await servers.failOver();
    await expect
      .poll(async () => (await sendAll()).filter(({ reason }) => !/in_use|outcome_unknown/.test(reason.code)))
      .toEqual([]);
    expect(effects).toBe(20);
  });
});

describe.each(Object.keys(CLIENTS))('with %s', (driver) => {
  test("the wait for a replica stalls none of the app's commands, and a broken connection confirms nothing", async () => {
    const servers = await replicated(DURABLE);
    const client = await connect(driver, servers.url);
    const work = counted(redisStore(client), undefined, AT_MOST_ONCE);
    servers.link.onReply = () => {};
    const sent = Promise.allSettled([work.send('key')]);
    const waiting = await vi.waitFor(
      async () => /id=(\d+).*cmd=wait /.exec(await servers.primary.call('CLIENT', 'LIST'))[1],
      30_000,
    );
    expect(await client.ping()).toBe('PONG');
    await servers.primary.call('CLIENT', 'KILL', 'ID', waiting);
    expect([(await sent)[0].reason.code, work.runs]).toEqual(['store_unavailable', 0]);
  });

  test('appendfsync everysec does for atMostOnce only where the server has WAITAOF', async () => {
    const server = await ownServer({ appendonly: 'yes' });
    const work = counted(redisStore(await connect(driver, server.url)), undefined, AT_MOST_ONCE);
    const [waitAof] = await server.call('COMMAND', 'INFO', 'WAITAOF');
    if (waitAof) expect(await work.send('key')).toBe(1);
    else await expect(work.send('key')).rejects.toMatchObject(permanent('appendfsync to always'));
  });

  test.runIf(VALKEY)('on Valkey with appendfsync everysec, many marks share a wait and survive kill -9', async () => {
    const server = await ownServer({ appendonly: 'yes' }, VALKEY);
    const provider = gate();
    const work = counted(redisStore(await connect(driver, server.url)), provider.pass, AT_MOST_ONCE);
    const keys = keysOf(50);
    const sent = Promise.all(keys.map(work.send));
    await expect.poll(() => work.runs).toBe(50);
    expect(await server.call('INFO', 'commandstats')).toMatch(/cmdstat_waitaof:calls=[123],/);
    await server.kill();
    await server.restart();
    expect(await server.call('DBSIZE')).toBe(50);
    provider.open();
    await sent;
  });
});

test('atMostOnce waits for a replica that has lost its connection, since that one could be promoted', async () => {
  const servers = await replicated(DURABLE);
  const work = counted(redisStore(await connect('ioredis', servers.url)), undefined, AT_MOST_ONCE);
  servers.link.target = await freePort();
  servers.link.cut();
  await expect.poll(() => servers.primary.call('INFO', 'replication')).toContain('connected_slaves:0');
  await expect(work.send('key')).rejects.toMatchObject({ cause: { message: expect.stringContaining('no replica') } });
  servers.link.target = servers.primary.port;
  expect(await retried(work, 'key')).toBe(1);
});

test('a commit that finds its record gone is logged, and its caller gets the response', async () => {
  const server = await ownServer();
  const work = counted(redisStore(await connect('ioredis', server.url)), () => server.call('FLUSHALL'));
  expect([await work.send('key'), await work.send('key')]).toEqual([1, 1]);
  expect(String(logged.mock.calls)).toContain('lost');
});

test('a service that is durable by itself is not asked, and a pool cannot be', async () => {
  const server = await ownServer();
  const pool = await createClientPool({ url: server.url }).connect();
  onTestFinished(() => pool.destroy());
  await expect(counted(redisStore(pool), undefined, AT_MOST_ONCE).send('key')).rejects.toMatchObject(permanent('pool'));
  expect(await counted(redisStore(pool, { durability: 'service' }), undefined, AT_MOST_ONCE).send('key')).toBe(1);
});

test("atMostOnce works through node-redis's Sentinel client", async () => {
  const [server, port, folder] = [await ownServer(DURABLE), await freePort(), mkdtempSync(join(tmpdir(), 'sentinel-'))];
  const configuration = join(folder, 'sentinel.conf');
  writeFileSync(configuration, `bind 127.0.0.1\nport ${port}\nsentinel monitor keys 127.0.0.1 ${server.port} 1\n`);
  const sentinel = await startProgram(locate('redis-server'), [configuration, '--sentinel'], /\+monitor/);
  onTestFinished(() => sentinel.stop().then(() => rmSync(folder, { recursive: true })));
  const client = await createSentinel({ name: 'keys', sentinelRootNodes: [{ host: '127.0.0.1', port }] }).connect();
  onTestFinished(() => client.destroy());
  const work = counted(redisStore(client), undefined, AT_MOST_ONCE);
  expect([await work.send('key'), await work.send('key')]).toEqual([1, 1]);
});
