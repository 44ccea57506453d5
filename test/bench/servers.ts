import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { forEachAtMost } from '../../lib/shared/for-each-at-most.js';
import { startPostgres } from '../servers/support/postgres.js';
import { startRedis } from '../servers/support/redis.js';
import { forwardingTo } from '../support/tls.js';
import { server } from './contenders.js';
import { cpuMsOf } from './cpu.mjs';
import { times } from './events.js';
import { startInstance } from './instance.js';
import { inTurn, median, printTable, rounded } from './statistics.js';

const CONNECTIONS = 16;
const SIZES = { '1 KB': { lines: 14, batch: 1000 }, '100 KB': { lines: 1400, batch: 64 } };
const [WARM_UP_ROUNDS, ROUNDS] = [3, 5];

/** Each is run as `our-<handler>` and as `peer-<handler>`. */
export const SERVERS = {
  expressPostgres: { title: 'Express, PostgreSQL', peer: 'Hand-written SQL', APP: 'express', STORE: 'postgres' },
  expressRedis: { title: 'Express, Redis', peer: '@node-idempotency', APP: 'express', STORE: 'redis' },
  fastifyRedis: { title: 'Fastify, Redis', peer: '@node-idempotency', APP: 'fastify', STORE: 'redis' },
  nestjsRedis: { title: 'NestJS, Redis', peer: '@node-idempotency', APP: 'nestjs', STORE: 'redis' },
  honoRedis: { title: 'Hono, Redis', peer: '@node-idempotency', APP: 'hono', STORE: 'redis' },
  functionRedis: { title: '`idempotent()`, Redis', peer: 'Powertools', STORE: 'redis' },
};

function ordersOf({ lines, batch }) {
  const items = times(lines, (index) => ({ sku: randomUUID(), quantity: 1 + (index % 9), price: 1999 }));
  return times(batch, () => ({ id: randomUUID(), items }));
}

/** Prints one table, and returns each peer's CPU at the first size divided by ours. */
export async function servers(backend, names = Object.keys(SERVERS), sizes = Object.keys(SIZES)) {
  const [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
  const monitor = await new pg.Client(postgres.url).connect();
  const postgresPids = async () => (await monitor.query('SELECT pid FROM pg_stat_activity')).rows.map(({ pid }) => pid);
  const stores = { redis: { url: redis.url, pids: () => [] }, postgres: { url: postgres.url, pids: postgresPids } };
  const [rows, ratios] = [[], {}];
  try {
    for (const name of names) {
      const { title, peer, APP, STORE } = SERVERS[name];
      const start = async (side) => {
        const environment = { APP, STORE, STORE_URL: stores[STORE].url };
        return startCaller(await server(`${side}-${APP ? 'server' : 'function'}`, environment), stores[STORE], backend);
      };
      const callers = [await start('our'), await start('peer')];
      for (const size of sizes) {
        const [ours, theirs] = await measure(callers, SIZES[size]);
        const cell = (send, unit) =>
          `${rounded(ours[send][unit])} / ${rounded(theirs[send][unit])}, ${rounded(theirs[send][unit] / ours[send][unit])}×`;
        const cpu = { 'New, CPU µs': cell(0, 'cpuUs'), 'Replay, CPU µs': cell(1, 'cpuUs') };
        rows.push({ '': title, Peer: peer, Size: size, ...cpu, 'New, µs': cell(0, 'us'), 'Replay, µs': cell(1, 'us') });
        ratios[name] ??= rounded(theirs[0].cpuUs / ours[0].cpuUs);
        ratios[`${name}Replay`] ??= rounded(theirs[1].cpuUs / ours[1].cpuUs);
      }
      await Promise.all(callers.map((caller) => caller.stop()));
    }
    printTable(`For each request from ${CONNECTIONS} connections: ours / the peer`, rows);
    return ratios;
  } finally {
    await monitor.end();
    await Promise.all([redis.stop(), postgres.stop()]);
  }
}

/** For each caller, the medians of new requests and of their replays. */
async function measure(callers, size) {
  const runs = new Map(callers.map((caller) => [caller, []]));
  for (const caller of inTurn(callers, WARM_UP_ROUNDS + ROUNDS)) {
    const orders = ordersOf(size);
    runs.get(caller).push([await caller.send(orders), await caller.send(orders)]);
  }
  return [...runs.values()].map((all) =>
    [0, 1].map((send) => {
      const medianOf = (unit) => median(all.slice(WARM_UP_ROUNDS).map((run) => run[send][unit]));
      return { us: medianOf('us'), cpuUs: medianOf('cpuUs') };
    }),
  );
}

/** Its `send` gives the time and the CPU for each order. The CPU is the app's and that of the store's `pids`. */
async function startCaller(contender, store, backend) {
  const instance = await startInstance(contender, backend);
  const port = contender.environment.APP && (await instance.run([{}])).response;
  const forward = forwardingTo(`http://127.0.0.1:${port}`);

  async function post(order) {
    const headers = { 'content-type': 'application/json', 'idempotency-key': order.id };
    const body = JSON.stringify(order);
    const response = await forward({ method: 'POST', url: '/orders', headers }, body);
    assert.deepEqual([response.status, response.body.length], [201, body.length]);
  }
  const cpuMsByPid = async () => new Map([instance.pid, ...(await store.pids())].map((pid) => [pid, cpuMsOf(pid)]));

  async function send(orders) {
    const [before, startedAtMs] = [await cpuMsByPid(), performance.now()];
    await (port ? forEachAtMost(CONNECTIONS, orders, post) : instance.run([orders]));
    const ms = performance.now() - startedAtMs;
    const cpuMs = [...(await cpuMsByPid())].reduce((sum, [pid, after]) => sum + after - (before.get(pid) ?? 0), 0);
    return { us: (1000 * ms) / orders.length, cpuUs: (1000 * cpuMs) / orders.length };
  }
  return { send, stop: instance.stop };
}
