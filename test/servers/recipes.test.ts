import { createHash, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { sign } from 'hono/jwt';
import { Redis } from 'ioredis';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { withIdempotency } from '../../lib/idempotency/adapters/fetch/index.js';
import { redisStore } from '../../lib/idempotency/stores/redis/index.js';
import { listen } from '../../lib/shared/listen.js';
import { packagePath } from '../../lib/shared/package-files.js';
import { FaultProxy } from '../../lib/testing/index.js';
import { cli } from '../caller/run-cli.js';
import { startStripeServer } from '../support/stripe-server.js';
import { post } from './support/http.js';
import { startPgBouncer, startPostgres } from './support/postgres.js';
import { freePort, startProgram } from './support/program.js';
import { startRedis } from './support/redis.js';

const stops = [];
afterAll(async () => {
  for (const stop of stops.reverse()) await stop();
});

async function kept(starting) {
  const started = await starting;
  stops.push(() => started.stop());
  return started;
}

/** Two processes of a recipe, on the built package, behind a balancer that takes turns and also serves `/effects`. */
async function deploy(recipe, environment, countEffects) {
  const ports = [await freePort(), await freePort()];
  const parameters = ['--import', 'tsx', packagePath('docs/recipes', recipe)];
  const env = { ...environment, TSX_TSCONFIG_PATH: packagePath('docs/recipes/tsconfig.json') };
  const start = (PORT) => startProgram(process.execPath, parameters, /Listening/, { env: { ...env, PORT } });
  await Promise.all(ports.map((port) => kept(start(port))));
  let turn = 0;
  return serve(async (incoming, outgoing) => {
    const { method, url: path, headers } = incoming;
    if (path === '/effects') return outgoing.end(String(await countEffects()));
    const target = { host: '127.0.0.1', port: ports[turn++ % 2], method, path, headers, agent: false };
    return incoming.pipe(request(target, (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers))));
  });
}

async function serve(listener) {
  const server = createServer({ keepAliveTimeout: 0 }, listener);
  stops.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${await listen(server)}`;
}

async function expectToPassCheck(url, ...options) {
  const { json } = await cli(['check', url, '--effects', new URL('/effects', url).href, '--json', ...options]);
  // Whether any duplicate gets a 409 depends on timing.
  const notPassed = json.findings.filter(({ result, rule }) => result !== 'pass' && rule !== 'A 409 has Retry-After');
  expect([json.passed, json.effectsCounted, notPassed]).toEqual([true, true, []]);
}

const hashOf = (apiKey) => createHash('sha256').update(apiKey).digest('hex');
const tablesOf = (recipe) =>
  readFileSync(packagePath('docs/recipes', recipe), 'utf8')
    .match(/CREATE TABLE.*/g)
    .join('');

describe('a payment endpoint on Express and Redis', () => {
  let url;
  let redis;
  let ledger;
  let faults;
  const pay = (key, paymentMethod = 'pm_card_visa', token = 'key-of-ada') =>
    post(url, { key, token, body: { amount: 1999, currency: 'usd', paymentMethod } });

  beforeAll(async () => {
    redis = await kept(startRedis());
    await redis.call('HSET', 'api-keys', hashOf('key-of-ada'), 'ada', hashOf('key-of-bob'), 'bob');
    const stripe = await kept(startStripeServer());
    ledger = stripe.model;
    faults = await kept(FaultProxy.start(stripe.url));
    const environment = { REDIS_URL: redis.url, STRIPE_API_URL: faults.endpoint, STRIPE_SECRET_KEY: ledger.secretKey };
    url = `${await deploy('express-redis-payment.ts', environment, () => ledger.charges.length)}/payments`;
  });

  test('it passes check, and charges twice for its two keys', async () => {
    await expectToPassCheck(url, '--token', 'key-of-ada');
    expect(ledger.charges).toHaveLength(2);
  });

  test("when Stripe's replies are lost, the retry finds the one charge", async () => {
    const before = ledger.charges.length;
    faults.inject('loseReply');
    faults.inject('down', { skip: 1 });
    expect((await pay('lost')).status).toBe(503);
    faults.heal();
    expect([(await pay('lost')).status, ledger.charges.length]).toEqual([201, before + 1]);
  });

  test('an unknown outcome is not sent again once Stripe may have forgotten its key', async () => {
    const known = await redis.call('KEYS', 'idempotency:*');
    faults.inject('down');
    expect((await pay('old')).status).toBe(503);
    faults.heal();
    const name = (await redis.call('KEYS', 'idempotency:*')).find((key) => !known.includes(key));
    const content = JSON.parse(await redis.call('HGET', name, 'content'));
    await redis.call('HSET', name, 'content', JSON.stringify({ ...content, startedAtMs: Date.now() - 24 * 3600_000 }));
    const calls = faults.calls.length;
    expect([(await pay('old')).status, faults.calls.length]).toEqual([500, calls]);
  });

  test('a decline is replayed, to its own account only, and not once its API key is revoked', async () => {
    const decline = () => pay('declined', 'pm_card_visa_chargeDeclined', 'key-of-bob');
    expect([await decline(), await decline(), await pay('declined')]).toMatchObject([
      { status: 402, isReplay: false },
      { status: 402, isReplay: true },
      { status: 201, isReplay: false },
    ]);
    await redis.call('HDEL', 'api-keys', hashOf('key-of-bob'));
    expect((await decline()).status).toBe(401);
  });
});

describe('a wallet transfer on Hono and PostgreSQL, behind PgBouncer', () => {
  const JWT_SECRET = randomUUID();
  let url;
  let pool;
  const tokenOf = (sub) => sign({ sub }, JWT_SECRET);
  const transfer = async (from, body, key = randomUUID()) => post(url, { key, token: await tokenOf(from), body });
  const open = (owner, balance) => pool.query('INSERT INTO wallets VALUES ($1, $2)', [owner, balance]);
  const balances = async (...owners) =>
    (await pool.query('SELECT balance FROM wallets WHERE owner = ANY($1) ORDER BY owner', [owners])).rows.map(
      ({ balance }) => Number(balance),
    );

  beforeAll(async () => {
    const postgres = await kept(startPostgres());
    const bouncer = await kept(startPgBouncer(postgres));
    pool = new pg.Pool({ connectionString: postgres.url }).on('error', () => {});
    stops.push(() => pool.end());
    const recipe = 'hono-postgres-wallet.ts';
    await pool.query(tablesOf(recipe));
    const countTransfers = async () => (await pool.query('SELECT count(*) FROM transfers')).rows[0].count;
    url = `${await deploy(recipe, { DATABASE_URL: bouncer.url, JWT_SECRET }, countTransfers)}/transfers`;
  });

  test('it passes check, and moves money twice for its two keys', async () => {
    await Promise.all([open('ada', 1000), open('bob', 0)]);
    await expectToPassCheck(url, '--token', await tokenOf('ada'), '--body', '{"to":"bob","amount":100}');
    expect(await balances('ada', 'bob')).toEqual([800, 200]);
  });

  test('a failed condition moves nothing, and its response is final', async () => {
    await Promise.all([open('cy', 50), open('di', 0)]);
    expect((await transfer('cy', { to: 'nobody', amount: 10 })).status).toBe(404);
    const tooMuch = () => transfer('cy', { to: 'di', amount: 60 }, 'too much');
    expect([(await tooMuch()).status, await balances('cy', 'di')]).toEqual([402, [50, 0]]);
    await pool.query("UPDATE wallets SET balance = 100 WHERE owner = 'cy'");
    expect([await tooMuch(), await balances('cy', 'di')]).toMatchObject([{ status: 402, isReplay: true }, [100, 0]]);
  });

  test('opposite transfers at once all succeed', async () => {
    await Promise.all([open('ed', 100), open('flo', 100)]);
    const both = () => [transfer('ed', { to: 'flo', amount: 2 }), transfer('flo', { to: 'ed', amount: 1 })];
    const replies = await Promise.all(Array.from({ length: 30 }, both).flat());
    expect([new Set(replies.map(({ status }) => status)), await balances('ed', 'flo')]).toEqual([
      new Set([201]),
      [70, 130],
    ]);
  });
});

describe('a booking on Fastify and Redis', () => {
  const keysSent = [];
  let url;
  let isCarrierDown = false;

  beforeAll(async () => {
    const redis = await kept(startRedis());
    await redis.call('HSET', 'api-keys', hashOf('key-of-ada'), 'ada');
    const CARRIER_URL = await serve(({ headers }, response) => {
      keysSent.push(headers['idempotency-key']);
      response.writeHead(isCarrierDown ? 502 : 200).end(randomUUID());
    });
    url = `${await deploy('fastify-redis-booking.ts', { REDIS_URL: redis.url, CARRIER_URL }, () => keysSent.length)}/bookings`;
  });

  test('it passes check, and books twice for its two keys', async () => {
    await expectToPassCheck(url, '--token', 'key-of-ada', '--body', '{"parcel":"p1"}');
    expect(keysSent).toHaveLength(2);
  });

  test("after the carrier's error, the retry sends it the same key", async () => {
    const book = (token = 'key-of-ada') => post(url, { key: 'down', token, body: { parcel: 'p2' } });
    isCarrierDown = true;
    expect((await book()).status).toBe(500);
    isCarrierDown = false;
    expect([(await book()).status, (await book('unknown')).status]).toEqual([201, 401]);
    expect(keysSent.at(-1)).toBe(keysSent.at(-2));
  });
});

describe('a transfer on NestJS, TypeORM and PostgreSQL', () => {
  let url;
  let pool;
  const balanceOf = async (id) =>
    (await pool.query('SELECT balance FROM accounts WHERE id = $1', [id])).rows[0].balance;
  const transfer = (token, body) => post(url, { key: randomUUID(), token, body });

  beforeAll(async () => {
    const postgres = await kept(startPostgres());
    pool = new pg.Pool({ connectionString: postgres.url }).on('error', () => {});
    stops.push(() => pool.end());
    const recipe = 'nestjs-typeorm-transfer.ts';
    await pool.query(tablesOf(recipe));
    for (const id of ['ada', 'bob', 'cy', 'di'])
      await pool.query('INSERT INTO accounts VALUES ($1, $2, 100)', [id, hashOf(id)]);
    url = `${await deploy(recipe, { DATABASE_URL: postgres.url }, () => balanceOf('bob'))}/transfers`;
  });

  test('it passes check, and moves money twice for its two keys', async () => {
    await expectToPassCheck(url, '--token', 'ada', '--body', '{"to":"bob","amount":1}');
    expect([await balanceOf('ada'), await balanceOf('bob')]).toEqual([98, 102]);
  });

  test('transfers at once never overdraw, and a refusal moves nothing', async () => {
    const replies = await Promise.all(Array.from({ length: 5 }, () => transfer('cy', { to: 'di', amount: 40 })));
    expect(replies.map(({ status }) => status).sort()).toEqual([201, 201, 402, 402, 402]);
    expect((await transfer('cy', { to: 'nobody', amount: 1 })).status).toBe(404);
    expect((await transfer('cy', { to: 'di', amount: -1 })).status).toBe(400);
    expect([await balanceOf('cy'), await balanceOf('di')]).toEqual([20, 180]);
  });

  test('a refusal is final, even when the money has arrived since', async () => {
    const request = { key: randomUUID(), token: 'di', body: { to: 'cy', amount: 500 } };
    expect((await post(url, request)).status).toBe(402);
    await pool.query("UPDATE accounts SET balance = 1000 WHERE id = 'di'");
    expect([(await post(url, request)).status, await balanceOf('di')]).toEqual([402, 1000]);
  });
});

test('a fetch handler passes check', async () => {
  const client = new Redis((await kept(startRedis())).url);
  stops.push(() => client.disconnect());
  let orders = 0;
  const options = { name: 'orders', tenant: 'global', store: redisStore(client) };
  const order = withIdempotency(() => Response.json({ id: ++orders }, { status: 201 }), options);
  const route = (incoming) => (incoming.method === 'GET' ? new Response(`${orders}`) : order(incoming));
  await expectToPassCheck(`${await serve(getRequestListener(route, { overrideGlobalObjects: false }))}/orders`);
  expect(orders).toBe(2);
});
