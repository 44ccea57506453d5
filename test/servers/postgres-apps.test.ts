import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import express from 'express';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { withIdempotency } from '../../lib/idempotency/adapters/express/index.js';
import { postgresSchema, postgresStore } from '../../lib/idempotency/stores/postgres/index.js';
import { listen } from '../../lib/shared/listen.js';
import { gate } from '../support/library.js';
import { COUNTERS_TABLE, sqlIncrement, sqlSamples } from '../support/store-samples.js';
import { openPool, startPostgres, watched } from './support/postgres.js';
import { startProgram } from './support/program.js';
import { counted } from './support/work.js';

let server;
let admin;
const { count } = sqlSamples(() => admin);
const permanent = (pattern) => ({ name: 'PermanentStoreError', message: expect.stringMatching(pattern) });

function ownPool(settings, url = server.url) {
  const own = openPool(url, settings);
  onTestFinished(() => own.end());
  return own;
}

/** Does `act` in a transaction that also counts its commits under the name `counter`. */
function transacting(store, act = () => {}, options = {}) {
  const counter = randomUUID();
  const work = counted(
    store,
    ({ transaction }) =>
      transaction('count', async (client) => {
        await client.query(sqlIncrement(counter));
        await act(client);
      }),
    options,
  );
  return { send: () => work.send(counter), commits: () => count(counter) };
}

beforeAll(async () => {
  server = await startPostgres();
  admin = openPool(server.url);
  await admin.query(`${COUNTERS_TABLE}; GRANT ALL ON counters TO PUBLIC; ${postgresSchema()}`);
});
afterAll(async () => {
  await admin.end();
  await server.stop();
});
afterEach(() => vi.restoreAllMocks());

test('four requests finish that each hold a client of a pool of 2 until their response closes', async () => {
  const pool = ownPool({ max: 2 });
  const counter = randomUUID();
  async function handler(_req, res) {
    const held = await pool.connect();
    res.on('close', () => held.release());
    await res.locals.idempotency.transaction('count', (client) => client.query(sqlIncrement(counter)).then(() => {}));
    res.locals.idempotency.write(sqlIncrement(counter));
    res.sendStatus(201);
  }
  const options = { name: 'orders', store: postgresStore(pool), tenant: () => 'shop' };
  const http = createServer(express().post('/', withIdempotency(handler, options)));
  const url = `http://127.0.0.1:${await listen(http)}`;
  onTestFinished(() => void http.close());
  const post = () => fetch(url, { method: 'POST', headers: { 'idempotency-key': randomUUID() } });
  const responses = await Promise.all([post(), post(), post(), post()]);
  expect([responses.map(({ status }) => status), await count(counter)]).toEqual([[201, 201, 201, 201], 8]);
});

test("a transaction that holds the last connection stops neither other keys nor the app's pool", async () => {
  const pool = ownPool({ max: 1 });
  const store = postgresStore(pool);
  const work = transacting(store, () => Promise.all([counted(store).send(randomUUID()), pool.query('SELECT 1')]));
  expect([await work.send(), await work.commits()]).toEqual([1, 1]);
});

test('a repeatable-read transaction that outlasts several renewals of its lease commits once', async () => {
  const pool = ownPool({ options: '-c default_transaction_isolation=repeatable\\ read' });
  const work = transacting(postgresStore(pool), () => sleep(500), { leaseSeconds: 1 });
  expect([await work.send(), await work.commits()]).toEqual([1, 1]);
});

test('a transaction that freezes before its COMMIT is ended by the server, and a retry commits once', async () => {
  const [frozen, counter] = [gate(), randomUUID()];
  const countOnce = ({ transaction }) =>
    transaction('count', (client) => client.query(sqlIncrement(counter)).then(() => {}));
  const freezing = postgresStore(watched(ownPool(), (text) => text === 'COMMIT' && frozen.pass()));
  const late = Promise.allSettled([counted(freezing, countOnce, { leaseSeconds: 1 }).send(counter)]);
  await frozen.reached;
  const retry = counted(postgresStore(ownPool()), countOnce);
  await vi.waitFor(() => retry.send(counter), 30_000);
  frozen.open();
  expect([(await late)[0].status, await count(counter)]).toEqual(['rejected', 1]);
});

test('a COMMIT whose reply is lost counts, once', async () => {
  const pool = ownPool().on('connect', (connection) => {
    const query = connection.query.bind(connection);
    connection.query = async (statement, values) => {
      const result = await query(statement, values);
      if (statement === 'COMMIT') throw new Error('Connection terminated unexpectedly');
      return result;
    };
  });
  const work = transacting(postgresStore(pool));
  expect([await work.send(), await work.send(), await work.commits()]).toEqual([1, 1, 1]);
});

test.each([
  ['query_timeout', { query_timeout: 500 }],
  ['statement_timeout', { statement_timeout: 500 }],
])("the driver's %s ends a slow transaction, which commits nothing", async (_name, settings) => {
  const slow = vi.fn().mockImplementationOnce((client) => client.query('SELECT pg_sleep(2)'));
  const work = transacting(postgresStore(ownPool({ ...settings, max: 1 })), slow, { leaseSeconds: 1 });
  await expect(work.send()).rejects.toThrow();
  await vi.waitFor(work.send, 30_000);
  expect(await work.commits()).toBe(1);
});

test('a key is on disk before its handler runs, even with synchronous_commit off', async () => {
  const own = await startPostgres({ synchronous_commit: 'off', wal_writer_delay: '10s' });
  onTestFinished(own.stop);
  const store = postgresStore(ownPool({}, own.url));
  await store.createTable();
  const work = counted(store);
  await work.send('key');
  await own.kill();
  await own.restart();
  expect(await vi.waitFor(() => work.send('key'), 30_000)).toBe(1);
});

test('a database in another encoding keeps any text', async () => {
  await admin.query("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
  const store = postgresStore(ownPool({}, server.url.replace(/postgres$/, 'latin')));
  await store.createTable();
  const [text, seen] = ["支払い é \0 \ud83d ' $close$ ? \t", []];
  const work = counted(store, async ({ transaction, attempt }) => {
    seen.push(await transaction(text, () => text));
    if (attempt === 1) throw new Error('Once more');
  });
  await expect(work.send('key')).rejects.toThrow('Once more');
  expect([await work.send('key'), seen]).toEqual([2, [text, text]]);
});

const SET_UP = 'SET ROLE limited; SET search_path = shop, public';

test.each([
  ['a connect listener', (url) => ownPool({}, url).on('connect', (client) => void client.query(SET_UP))],
  ['an acquire listener', (url) => ownPool({}, url).on('acquire', (client) => void client.query(SET_UP))],
  ['onConnect', (url) => ownPool({ onConnect: (client) => client.query(SET_UP) }, url)],
  ['options', (url) => ownPool({ options: '-c role=limited -c search_path=shop,public' }, url)],
  [
    'a connect of its own',
    (url) => {
      const pool = ownPool({}, url);
      const connect = pool.connect.bind(pool);
      return Object.assign(pool, {
        connect: () => connect().then((client) => client.query(SET_UP).then(() => client)),
      });
    },
  ],
])('a role that cannot create, and a schema, both set by %s', async (_label, open) => {
  await admin.query(`DROP SCHEMA IF EXISTS shop CASCADE; DROP ROLE IF EXISTS gateway, limited;
    CREATE ROLE limited; CREATE ROLE gateway LOGIN NOINHERIT IN ROLE limited;
    CREATE SCHEMA shop; ${postgresSchema({ table: 'shop.idempotency_keys' })}
    GRANT USAGE ON SCHEMA shop TO limited; GRANT SELECT, INSERT, UPDATE, DELETE ON shop.idempotency_keys TO limited`);
  const store = postgresStore(open(server.url.replace('postgres@', 'gateway@')));
  await store.createTable();
  const work = transacting(store);
  expect([await work.send(), await work.send(), await work.commits(), await store.deleteExpired()]).toEqual([
    1, 1, 1, 0,
  ]);
  expect((await admin.query('SELECT FROM shop.idempotency_keys')).rowCount).toBe(1);
});

test('a password that the pool hides reaches the connections of the store', async () => {
  await admin.query("CREATE ROLE needs_password LOGIN SUPERUSER PASSWORD 'secret'");
  const settings = { host: '127.0.0.1', port: server.port, database: 'postgres', user: 'needs_password' };
  expect(await transacting(postgresStore(ownPool({ ...settings, password: async () => 'secret' }, null))).send()).toBe(
    1,
  );
});

test("a transaction may take a tenant's role and schema, which its deferred triggers still see", async () => {
  await admin.query(`CREATE ROLE tenant; CREATE SCHEMA AUTHORIZATION tenant; SET ROLE tenant;
    CREATE TABLE tenant.orders (made_by text); ${postgresSchema({ table: 'tenant.idempotency_keys' })}
    CREATE FUNCTION tenant.sign() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN UPDATE tenant.orders SET made_by = current_user; RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER sign AFTER INSERT ON tenant.orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION tenant.sign();
    RESET ROLE`);
  const work = transacting(postgresStore(ownPool()), (client) =>
    client.query("SET LOCAL ROLE tenant; SET LOCAL search_path = tenant; INSERT INTO orders VALUES ('')"),
  );
  expect([await work.send(), await work.commits()]).toEqual([1, 1]);
  expect((await admin.query('SELECT * FROM tenant.orders')).rows).toEqual([{ made_by: 'tenant' }]);
});

test('row security on the key table works with a policy for every row, and otherwise nothing runs twice', async () => {
  await admin.query(`CREATE ROLE guarded LOGIN; ${postgresSchema({ table: 'secured' })}
    GRANT ALL ON secured TO guarded; ALTER TABLE secured ENABLE ROW LEVEL SECURITY`);
  const work = counted(postgresStore(ownPool({}, server.url.replace('postgres@', 'guarded@')), { table: 'secured' }));
  await expect(work.send('key')).rejects.toMatchObject(permanent('row-level security'));
  await admin.query('CREATE POLICY everything ON secured USING (true)');
  expect([await work.send('key'), await work.send('key')]).toEqual([1, 1]);
  await admin.query('ALTER POLICY everything ON secured USING (response IS NULL)');
  await expect(work.send('key')).rejects.toMatchObject(permanent('[Rr]ow.* security'));
  expect(work.runs).toBe(1);
});

test.each([
  ['sends ROLLBACK', (client) => client.query('ROLLBACK'), 'no COMMIT or ROLLBACK'],
  ['swallows an SQL error', (client) => client.query('SELECT 1 / 0').catch(() => {}), 'caught an SQL error'],
])('a function that %s is told so, and its step is not saved', async (_label, mistake, message) => {
  const work = transacting(postgresStore(ownPool()), vi.fn().mockImplementationOnce(mistake));
  await expect(work.send()).rejects.toMatchObject(permanent(message));
  expect([await work.commits(), await work.send(), await work.commits()]).toEqual([0, 2, 1]);
});

test('a function that releases its client does not hand its transaction to another request', async () => {
  const store = postgresStore(ownPool({ max: 1 }));
  const paused = gate();
  const failing = transacting(store, async (client) => {
    client.release();
    await paused.pass();
    throw new Error('Over the limit');
  });
  const failed = Promise.allSettled([failing.send()]);
  await paused.reached;
  const other = transacting(store);
  const sent = other.send();
  await Promise.race([sent, sleep(200)]);
  paused.open();
  await Promise.all([failed, sent]);
  expect([await failing.commits(), await other.commits()]).toEqual([0, 1]);
});

test.each([
  [
    'executes outside the transaction',
    (client, run) => run(client, (sql) => admin.query(sql)),
    'outside its transaction',
  ],
  ['does not return its query', (client, run) => run(client, () => {}), 'must return the promise'],
  ['does not call run', () => {}, 'must await run'],
])('an option "transaction" that %s is told so, and commits nothing', async (_label, body, message) => {
  const pool = ownPool();
  async function transaction(run) {
    const client = await pool.connect();
    try {
      await client.query('BEGIN');
      await body(client, run);
      await client.query('COMMIT');
    } finally {
      client.release(true);
    }
  }
  const work = transacting(postgresStore(pool, { transaction }));
  await expect(work.send()).rejects.toMatchObject(permanent(message));
  expect(await work.commits()).toBe(0);
});

test("the store's connections close when the app ends its pool", async () => {
  const pool = openPool(server.url, { application_name: 'ending', idleTimeoutMillis: 0 });
  await transacting(postgresStore(pool)).send();
  const open = async () =>
    (await admin.query("SELECT FROM pg_stat_activity WHERE application_name = 'ending'")).rowCount;
  expect(await open()).toBe(2);
  await pool.end();
  await expect.poll(open).toBe(0);
});

test('its connections neither end the process when they break, nor keep it alive', async () => {
  const script = `
    import pg from 'pg';
    import { idempotent } from './lib/idempotency/index.ts';
    import { postgresStore } from './lib/idempotency/stores/postgres/index.ts';
    const store = postgresStore(new pg.Pool({ connectionString: '${server.url}', application_name: 'script', idleTimeoutMillis: 0 }));
    const run = idempotent((_key, { transaction }) => transaction('nothing', () => 1), { name: 'script', key: String, store });
    await run('first');
    const admin = new pg.Client('${server.url}');
    await admin.connect();
    await admin.query("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'script'");
    await admin.end();
    console.log('Done', await run('second'));`;
  const program = await startProgram(
    process.execPath,
    ['--import', 'tsx', '--input-type=module', '-e', script],
    /Done/,
  );
  onTestFinished(program.stop);
  expect(await program.ended).toEqual([0, null]);
});
