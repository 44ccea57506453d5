import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { build } from 'esbuild';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { postgresSchema } from '../../lib/idempotency/stores/postgres/index.js';
import { listen } from '../../lib/shared/listen.js';
import { packagePath } from '../../lib/shared/package-files.js';
import { startTestDatabase } from '../../lib/testing/index.js';
import { gate } from '../support/library.js';
import { COUNTERS_TABLE, dynamoDBSamples, sqlSamples } from '../support/store-samples.js';
import { post } from './support/http.js';
import { startPostgres } from './support/postgres.js';
import { startProgram } from './support/program.js';
import { startRedis } from './support/redis.js';

const WRITERS = 'express4 express5 fastify nestOnExpress nestOnFastify hono fetch lambda middy'.split(' ');
const ADAPTERS = [...WRITERS, 'expressMiddleware'];
const ALL = { fee: 1, transfer: 1 };

/**
 * For each point: how often the provider is called in the end, which attempt gives the response, and what the
 * dead process has left. The fee is booked in `operation.transaction`, and the transfer is two queued writes.
 */
const CRASHES = {
  'before the acquire': { calls: 1, attempt: 1 },
  'after the acquire': { calls: 1, attempt: 2 },
  "before saving the step's result": { calls: 2, attempt: 2 },
  "after saving the step's result": { calls: 1, attempt: 2 },
  'inside operation.transaction': { calls: 1, attempt: 2, only: 'PostgreSQL' },
  'after operation.transaction': { calls: 1, attempt: 2, only: 'PostgreSQL', left: { fee: 1 } },
  'before the commit': { calls: 1, attempt: 2, left: { fee: 1 } },
  'inside the commit': { calls: 1, attempt: 2, only: 'PostgreSQL', left: { fee: 1 }, adapters: WRITERS },
  'after the commit': { calls: 1, attempt: 1, left: ALL },
};

const BACKENDS = {
  async DynamoDB() {
    const database = await startTestDatabase({ endpoint: inject('dynamoDB') });
    await database.createTable('things', { partitionKey: 'pk' });
    // Not through the fault proxy, which would slow a burst down.
    const environment = { ...database.environment, AWS_ENDPOINT_URL_DYNAMODB: inject('dynamoDB') };
    return { ...database, environment, count: dynamoDBSamples(() => database.documents).count };
  },
  async Redis() {
    const { url, stop } = await startRedis();
    return { environment: { STORE_URL: url }, stop };
  },
  async PostgreSQL() {
    const { url, stop } = await startPostgres();
    const pool = new pg.Pool({ connectionString: url }).on('error', () => {});
    await pool.query(postgresSchema() + COUNTERS_TABLE);
    return { environment: { STORE_URL: url }, count: sqlSamples(() => pool).count, stop: () => pool.end().then(stop) };
  },
};

/** Charges once for each key, as Stripe does, and notes every call. */
const provider = { calls: [], gates: new Map() };
const providerServer = createServer(async (request, response) => {
  const { order, key } = await json(request);
  provider.calls.push({ order, key });
  await provider.gates.get(order)?.pass();
  response.end(`ch_${key}`);
});
const keysSentFor = (order) => provider.calls.filter((call) => call.order === order).map(({ key }) => key);

function holdChargeOf(order) {
  provider.gates.set(order, gate());
  return provider.gates.get(order);
}

const folder = mkdtempSync(join(tmpdir(), 'crashes-'));
const outfile = join(folder, 'app.cjs');
beforeAll(async () => {
  provider.url = `http://127.0.0.1:${await listen(providerServer)}`;
  // One file starts several times faster. Nest asks for these only if an app uses them.
  const external = ['@nestjs/microservices', '@nestjs/websockets', '@fastify/static', '@fastify/view'];
  const entryPoints = [packagePath('test/servers/support/crashing-app.ts')];
  await build({
    entryPoints,
    outfile,
    external,
    bundle: true,
    minifyWhitespace: true,
    platform: 'node',
    logLevel: 'error',
  });
});
afterAll(() => {
  providerServer.close().closeAllConnections();
  rmSync(folder, { recursive: true });
});

describe.each(Object.keys(BACKENDS))('on %s', (STORE) => {
  let backend;
  let survivor;
  let second;
  beforeAll(async () => {
    backend = await BACKENDS[STORE]();
    [survivor, second] = await Promise.all([startApp(60), startApp(60)]);
  });
  afterAll(async () => {
    await Promise.all([survivor.stop(), second.stop()]);
    await backend.stop();
  });

  async function startApp(LEASE_SECONDS, crash = {}) {
    const env = { ...backend.environment, STORE, LEASE_SECONDS, PROVIDER_URL: provider.url, ...crash };
    const app = await startProgram(process.execPath, [outfile], /Listening on (\S+)\n/, { env });
    const url = app.match[1];
    // On a busy machine a store may be too slow, and a client then resends after a pause.
    async function send(adapter, order) {
      const reply = await post(`${url}/${adapter}`, { key: order, body: { order } });
      return reply.status === 503 ? sleep(1000 + Math.random() * 9000).then(() => send(adapter, order)) : reply;
    }
    return { ...app, send };
  }

  async function retryUntilFinal(adapter, order) {
    let reply;
    const status = async () => {
      reply = await survivor.send(adapter, order);
      return reply.status;
    };
    await expect.poll(status, { interval: 100 }).not.toBe(409);
    return reply;
  }

  async function expectWrites({ adapter, order }, { fee = 0, transfer = 0 } = {}) {
    const queued = WRITERS.includes(adapter) ? transfer : 0;
    const expected = { fee: STORE === 'PostgreSQL' ? fee : 0, debit: queued, credit: queued };
    for (const [account, times] of backend.count ? Object.entries(expected) : []) {
      expect(await backend.count(`${order} ${account}`), `${order} ${account}`).toBe(times);
    }
  }

  const ordersOn = (adapters) => adapters.map((adapter) => ({ adapter, order: `${adapter} ${randomUUID()}` }));

  const crashes = Object.entries(CRASHES).filter(([, { only = STORE }]) => only === STORE);
  test.each(crashes)(
    'kill -9 %s leaves one charge through each adapter, and both writes or neither',
    async (point, crash) => {
      const { calls, attempt, left, adapters = ADAPTERS } = crash;
      const orders = ordersOn(adapters);
      const victim = await startApp(2, { CRASH_POINT: point, CRASH_AFTER: orders.length });
      onTestFinished(victim.stop);
      await Promise.all(
        orders.map(({ adapter, order }) => expect(victim.send(adapter, order), order).rejects.toThrow('fetch failed')),
      );
      expect(await victim.ended).toEqual([null, 'SIGKILL']);

      for (const { adapter, order } of orders) {
        await expectWrites({ adapter, order }, left);
        const reply = await retryUntilFinal(adapter, order);
        const [key] = keysSentFor(order);
        expect([reply.status, reply.isReplay, JSON.parse(reply.body)], order).toMatchObject([
          201,
          point === 'after the commit',
          { charge: `ch_${key}`, attempt },
        ]);
        expect(await survivor.send(adapter, order)).toEqual({ ...reply, isReplay: true });
        expect(keysSentFor(order), order).toEqual(Array(calls).fill(key));
        await expectWrites({ adapter, order }, ALL);
      }
    },
  );

  test.each(ADAPTERS)('200 duplicates at once through %s, on two processes, run once', async (adapter) => {
    const apps = [survivor, second];
    const order = randomUUID();
    const charge = holdChargeOf(order);
    const replies = [];
    const burst = () =>
      Array.from({ length: 200 }, async (_, index) => replies.push(await apps[index % 2].send(adapter, order)));
    const whileRunning = burst();
    await expect.poll(() => replies.length, { timeout: 40_000 }).toBe(199);
    expect(new Set(replies.splice(0).map(({ status }) => status))).toEqual(new Set([409]));

    // These meet the commit.
    const whileCommitting = burst();
    await Promise.race(whileCommitting);
    charge.open();
    await Promise.all([...whileRunning, ...whileCommitting]);
    const results = replies.filter(({ status }) => status !== 409);
    const { status, body } = await retryUntilFinal(adapter, order);
    expect(status).toBe(201);
    expect(results).toMatchObject(results.map(() => ({ status, body })));
    expect(results.filter(({ isReplay }) => !isReplay).length).toBeLessThanOrEqual(1);
    expect(keysSentFor(order)).toHaveLength(1);
    await expectWrites({ adapter, order }, ALL);
  });

  test('a process that wakes after its keys were taken over changes nothing', async () => {
    const sleeper = await startApp(2);
    onTestFinished(sleeper.stop);
    const orders = ordersOn(ADAPTERS);
    const charges = orders.map(({ order }) => holdChargeOf(order));
    const late = Promise.all(orders.map(({ adapter, order }) => sleeper.send(adapter, order)));
    await Promise.all(charges.map(({ reached }) => reached));
    sleeper.child.kill('SIGSTOP');
    for (const charge of charges) charge.open();
    const replies = await Promise.all(orders.map(({ adapter, order }) => retryUntilFinal(adapter, order)));
    sleeper.child.kill('SIGCONT');

    // Middleware never sees the handler's error, so there the app's error handler responds.
    expect((await late).map(({ status }) => status)).toEqual([...WRITERS.map(() => 409), 500]);
    for (const [index, { adapter, order }] of orders.entries()) {
      expect(await survivor.send(adapter, order)).toEqual({ ...replies[index], status: 201, isReplay: true });
      expect(new Set(keysSentFor(order)).size).toBe(1);
      await expectWrites({ adapter, order }, ALL);
    }
  });
});
