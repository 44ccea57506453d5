import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { Redis as Upstash } from '@upstash/redis';
import { Cluster } from 'ioredis';
import { Valkey } from 'iovalkey';
import { createClient, createCluster, RESP_TYPES } from 'redis';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { encryptedStore, idempotent } from '../../lib/idempotency/index.js';
import { redisStore } from '../../lib/idempotency/stores/redis/index.js';
import { storeSuite } from '../../lib/testing/index.js';
import { deadline, running, VACANT } from '../../lib/testing/store-suite/probe.js';
import { ENCRYPTION_KEY } from '../support/store-samples.js';
import { DURABLE, startRedis, startRedisCluster, VALKEY } from './support/redis.js';
import { CLIENTS, close, connect, ownServer } from './support/redis-clients.js';
import { counted, expectServerClock } from './support/work.js';

let server;
let cluster;
let valkey;
beforeAll(async () => {
  server = await startRedis(DURABLE);
  cluster = await startRedisCluster(DURABLE);
  valkey = VALKEY && (await startRedis(DURABLE, VALKEY));
});
afterAll(() => Promise.all([server.stop(), cluster.stop(), valkey?.stop()]));
afterEach(() => vi.restoreAllMocks());

describe.each(
  Object.entries({
    ioredis: () => CLIENTS.ioredis(server.url),
    'node-redis': () => CLIENTS['node-redis'](server.url),
    'node-redis with RESP2 and Buffers': () =>
      createClient({
        url: server.url,
        RESP: 2,
        commandOptions: { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } },
      }).connect(),
    'ioredis on a cluster': () => new Cluster([cluster.nodes[0].url], { keyPrefix: 'app:' }),
    'node-redis on a cluster': () =>
      createCluster({ rootNodes: [{ url: cluster.nodes[0].url }], keyPrefix: 'app:' }).connect(),
    ...(VALKEY && { 'iovalkey on Valkey': () => new Valkey(valkey.url) }),
    'ioredis, encrypted': () => CLIENTS.ioredis(server.url),
  }),
)('%s', (label, open) => {
  let client;
  beforeAll(async () => {
    client = await open();
  });
  afterAll(() => close(client));
  const store = () =>
    label.endsWith('encrypted') ? encryptedStore(redisStore(client), { keys: [ENCRYPTION_KEY] }) : redisStore(client);
  for (const { name, run } of storeSuite({ store })) test(name, run);

  test('concurrent keys with atMostOnce each run once', async () => {
    const work = counted(store(), undefined, { atMostOnce: true });
    const keys = Array.from({ length: 20 }, () => randomUUID());
    expect(await Promise.all(keys.map(work.send))).toEqual(await Promise.all(keys.map(work.send)));
    expect(work.runs).toBe(20);
  });
});

test('keys spread over a cluster, and a client that is not for clusters is told so', async () => {
  const client = new Cluster([cluster.nodes[0].url]);
  onTestFinished(() => close(client));
  const keys = Array.from({ length: 60 }, () => randomUUID());
  const work = counted(redisStore(client, { prefix: 'spread:' }));
  await Promise.all(keys.map(work.send));
  const perNode = await Promise.all(cluster.nodes.map(async (node) => (await node.call('KEYS', 'spread:*')).length));
  expect([perNode.includes(0), perNode.reduce((a, b) => a + b)]).toEqual([false, 60]);

  const single = counted(redisStore(await connect('ioredis', cluster.nodes[0].url), { prefix: 'spread:' }));
  await expect(Promise.all(keys.map(single.send))).rejects.toThrow(/MOVED.*cluster client/);
  expect(single.runs).toBe(0);
});

describe.each(Object.keys(CLIENTS))('with %s', (driver) => {
  test('new requests are two round trips and replays one, however many arrive together', async () => {
    const client = await connect(driver, server.url);
    await server.call('SCRIPT', 'FLUSH');
    const now = performance.now();
    // The eviction policy is read again after a second.
    vi.spyOn(performance, 'now').mockReturnValue(now);
    const work = counted(redisStore(client));
    await work.send(randomUUID());
    const monitor = await (await connect('ioredis', server.url)).monitor();
    onTestFinished(() => close(monitor));
    const sent = [];
    monitor.on('monitor', (_time, [command], source) => {
      if (source !== 'lua' || command === 'INFO') sent.push(command.toLowerCase());
    });

    const keys = Array.from({ length: 30 }, () => randomUUID());
    const first = await Promise.all(keys.map(work.send));
    await client.echo('replay');
    expect(await Promise.all(keys.map(work.send))).toEqual(first);
    await client.echo('end');
    await expect.poll(() => sent).toEqual(['evalsha', 'evalsha', 'echo', 'evalsha', 'echo']);
  });

  test.each(['allkeys-lru', 'volatile-ttl'])(
    'nothing new runs a second after the policy is set to %s',
    async (policy) => {
      const own = await ownServer();
      const work = counted(redisStore(await connect(driver, own.url)));
      await work.send('before');
      await own.call('CONFIG', 'SET', 'maxmemory-policy', policy);
      vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 1000);
      await expect(work.send('after')).rejects.toMatchObject({
        name: 'PermanentStoreError',
        message: expect.stringMatching(`${policy}.*noeviction`),
      });
      expect(work.runs).toBe(1);
    },
  );

  test('it works for a user with only the documented commands, and a denied one is a permanent error', async () => {
    const user = randomUUID();
    const commands = ['+eval', '+time', '+hmget', '+hexists', '+hset', '+del', '+pexpireat'];
    await server.call('ACL', 'SETUSER', user, 'on', '>secret', '~idempotency:*', ...commands);
    vi.spyOn(console, 'warn').mockImplementation(() => {});
    const work = counted(redisStore(await connect(driver, server.url.replace('//', `//${user}:secret@`))));
    expect(await work.send(user)).toEqual(await work.send(user));
    for (const denied of ['-hset', '-eval']) {
      await server.call('ACL', 'SETUSER', user, denied);
      const error = await work.send(randomUUID()).catch((thrown) => thrown);
      expect(error.name).toBe('PermanentStoreError');
      expect(inspect(error, { depth: null })).not.toContain('fingerprint');
    }
    expect(work.runs).toBe(1);
  });

  test('nothing runs while the server is down, and with appendfsync always its kill -9 loses no key', async () => {
    const own = await ownServer({ appendonly: 'yes', appendfsync: 'always' });
    const client = await connect(driver, own.url);
    const work = counted(redisStore(client));
    const first = await work.send('paid');
    await own.kill();
    await expect.poll(() => client.status === 'ready' || client.isReady === true).toBe(false);
    const error = await work.send('new').catch((thrown) => thrown);
    expect([error.code, error.cause.message]).toEqual(['store_unavailable', expect.stringContaining('no connection')]);
    await own.restart();
    await expect.poll(() => work.send('paid')).toEqual(first);
    expect(work.runs).toBe(1);
    await work.send('new');
    expect(work.runs).toBe(2);
  });
});

test('a key of another program fails alone', async () => {
  const store = redisStore(await connect('ioredis', server.url));
  const records = [running(), running(), running()];
  await server.call('SET', `idempotency:${records[1].id}`, 'text');
  const [before, bad, after] = await Promise.allSettled(records.map((it) => store.put(it, VACANT, [], deadline())));
  expect([before.value.record.owner, after.value.kind]).toEqual([records[0].owner, 'written']);
  expect(bad.reason.message).toMatch(/WRONGTYPE.*"prefix"/);
});

test.each([
  ['INFO', undefined],
  ['TIME', /not allowed from script.*lacks a command/],
])('a server that does not allow %s from a script works, or says why not', async (command, message) => {
  const client = await connect('ioredis', server.url);
  // CONFIG is a command that this server does not allow from a script.
  const evaluate = client.eval.bind(client);
  client.evalsha = () => Promise.reject(new Error('NOSCRIPT'));
  client.eval = (script, ...rest) =>
    evaluate(script.replace(new RegExp(`'${command}'[^)]*`), "'CONFIG', 'GET', 'port'"), ...rest);
  const sent = counted(redisStore(client)).send(randomUUID());
  if (message)
    await expect(sent).rejects.toMatchObject({ name: 'PermanentStoreError', message: expect.stringMatching(message) });
  else expect(await sent).toBe(1);
});

test('a full server takes no new key, but stores the result of work under way and replays it', async () => {
  const own = await ownServer();
  const work = counted(redisStore(await connect('ioredis', own.url)), () => own.call('CONFIG', 'SET', 'maxmemory', 1));
  const first = await work.send('under way');
  await expect(work.send('new')).rejects.toMatchObject({ code: 'store_unavailable' });
  expect([await work.send('under way'), work.runs]).toEqual([first, 1]);
});

test("leases and expiry go by the server's clock", async () =>
  expectServerClock(redisStore(await connect('ioredis', server.url))));

test('Redis deletes a key when its TTL ends', async () => {
  const store = redisStore(await connect('ioredis', server.url), { prefix: 'short:' });
  await idempotent(() => 1, { name: 'short', key: String, store, ttlSeconds: 500 })('key');
  const [name] = await server.call('KEYS', 'short:*');
  expect(await server.call('TTL', name)).toSatisfy((seconds) => seconds > 400 && seconds <= 500);
});

test('mistakes in the set-up are named', async () => {
  expect(() => redisStore(Promise.resolve())).toThrow('await it');
  expect(() => redisStore(new Upstash({ url: 'https://127.0.0.1:1', token: 'none', enableTelemetry: false }))).toThrow(
    'For Upstash',
  );
  expect(() => redisStore(createClient({ url: server.url }), { keyPrefix: 'a' })).toThrow('"keyPrefix"');
  await expect(counted(redisStore(createClient({ url: server.url }))).send('key')).rejects.toThrow('connect()');
  const writing = counted(redisStore(await connect('ioredis', server.url)), (operation) => operation.write({}));
  await expect(writing.send(randomUUID())).rejects.toThrow(/write/);
});
