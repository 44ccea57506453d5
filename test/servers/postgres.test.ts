import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { encryptedStore } from '../../lib/idempotency/index.js';
import { postgresSchema, postgresStore } from '../../lib/idempotency/stores/postgres/index.js';
import { Deadline } from '../../lib/shared/deadline.js';
import { storeSuite } from '../../lib/testing/index.js';
import { completed, deadline, ownedBy, rivalOf, running, VACANT } from '../../lib/testing/store-suite/probe.js';
import { gate } from '../support/library.js';
import { COUNTERS_TABLE, ENCRYPTION_KEY, sqlIncrement, sqlSamples } from '../support/store-samples.js';
import { openPool, startPgBouncer, startPostgres, watched } from './support/postgres.js';
import { counted, expectServerClock } from './support/work.js';

let server;
let bouncer;
let pool;
const samples = sqlSamples(() => pool);

function ownPool(settings) {
  const own = openPool(server.url, settings);
  onTestFinished(() => own.end());
  return own;
}

beforeAll(async () => {
  server = await startPostgres();
  bouncer = await startPgBouncer(server);
  pool = openPool(server.url);
  await pool.query(COUNTERS_TABLE);
  await postgresStore(pool).createTable();
});
afterAll(async () => {
  await pool.end();
  await bouncer.stop();
  await server.stop();
});
afterEach(() => vi.restoreAllMocks());

describe.each(
  Object.entries({
    direct: () => ({}),
    'behind PgBouncer': () => ({ connectionString: bouncer.url }),
    'serializable, in another time zone': () => ({
      options: '-c default_transaction_isolation=serializable -c timezone=Pacific/Chatham',
    }),
    'in binary mode, with parsers of its own': () => ({ binary: true, types: { getTypeParser: () => () => 'parsed' } }),
    encrypted: () => ({}),
  }),
)('%s', (label, settings) => {
  let own;
  beforeAll(() => {
    own = openPool(server.url, settings());
  });
  afterAll(() => own.end());
  const store = () =>
    label === 'encrypted' ? encryptedStore(postgresStore(own), { keys: [ENCRYPTION_KEY] }) : postgresStore(own);
  for (const { name, run } of storeSuite({ store, writes: samples })) test(name, run);
});

test('a new request is two statements, and a replay is one that writes nothing', async () => {
  const statements = [];
  const work = counted(postgresStore(watched(ownPool(), (text) => statements.push(text))));
  const nextTransaction = async () => (await pool.query('SELECT pg_snapshot_xmax(pg_current_snapshot()) AS id')).rows;
  await work.send(randomUUID());
  statements.length = 0;
  const key = randomUUID();
  const first = await work.send(key);
  expect(statements.splice(0)).toHaveLength(2);
  const before = await nextTransaction();
  expect([await work.send(key), statements.length, await nextTransaction()]).toEqual([first, 1, before]);
});

test('the puts of concurrent requests share one statement', async () => {
  const statements = [];
  const work = counted(postgresStore(watched(ownPool(), (text) => statements.push(text))));
  await work.send(randomUUID());
  statements.length = 0;
  const keys = Array.from({ length: 50 }, () => randomUUID());
  const results = await Promise.all(keys.map(work.send));
  expect([await Promise.all(keys.map(work.send)), work.runs, statements.length]).toEqual([results, 51, 3]);
});

test('records that are locked, or that the server rejects, neither fail nor stall their neighbours', async () => {
  const store = postgresStore(ownPool({ max: 1 }));
  const [locked, inserting, rejected, ...others] = Array.from({ length: 10 }, () => running());
  await store.put(locked, VACANT, [], deadline());
  const rival = await pool.connect();
  await rival.query('BEGIN');
  await rival.query('SELECT FROM idempotency_keys WHERE id = $1 FOR UPDATE', [locked.id]);
  await rival.query("INSERT INTO idempotency_keys VALUES ($1, '', 1, '{}', NULL, now(), now())", [inserting.id]);

  const waiting = [
    store.put(completed(locked), ownedBy(locked), [], deadline()),
    store.put(inserting, VACANT, [], deadline()),
  ];
  const [bad, ...neighbours] = await Promise.allSettled(
    [{ ...rejected, revision: 2 ** 40 }, ...others].map((record) => store.put(record, VACANT, [], deadline())),
  );
  expect(bad.reason.name).toBe('PermanentStoreError');
  expect(neighbours.map(({ value }) => value.kind)).toEqual(others.map(() => 'written'));

  await rival.query('ROLLBACK');
  rival.release();
  expect(await Promise.all(waiting)).toEqual([{ kind: 'written' }, { kind: 'written' }]);
});

test('statements are prepared on a direct connection, and stay on the index of a table that was empty', async () => {
  await pool.query(postgresSchema({ table: 'growing' }));
  await pool.query('VACUUM ANALYZE growing');
  let connection;
  const own = ownPool({ max: 1 }).on('connect', (opened) => (connection = opened));
  const work = counted(postgresStore(own, { table: 'growing' }));
  for (const _ of ['new', 'replay']) await Promise.all(['a', 'b', 'c'].map(work.send));
  const { rows } = await connection.query('SELECT name, generic_plans FROM pg_prepared_statements');
  expect(rows).toMatchObject([{ generic_plans: '3' }]);
  const plan = await connection.query(`EXPLAIN EXECUTE ${rows[0].name} (${Array(12).fill('NULL')})`);
  const lines = plan.rows.map((row) => row['QUERY PLAN']).join('\n');
  expect(lines).not.toContain('Seq Scan');
  expect(lines.match(/Index Cond/g)).toHaveLength(2);
});

test('thirty handlers wait at once on a pool of one connection', async () => {
  const counter = randomUUID();
  const provider = gate();
  const work = counted(postgresStore(ownPool({ max: 1 })), (operation) => {
    operation.write(sqlIncrement(counter));
    return provider.pass();
  });
  const results = Promise.all(Array.from({ length: 30 }, () => work.send(randomUUID())));
  await expect.poll(() => work.runs).toBe(30);
  provider.open();
  await results;
  expect(await samples.count(counter)).toBe(30);
});

test("a commit leaves no setting or statement behind on the pooler's connections", async () => {
  const pooled = ownPool({ connectionString: bouncer.url });
  const work = counted(postgresStore(pooled), (operation) => operation.write(sqlIncrement(randomUUID())));
  await Promise.all(Array.from({ length: 10 }, () => work.send(randomUUID())));
  const leftovers =
    "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name' UNION SELECT name FROM pg_prepared_statements";
  const shown = await Promise.all(Array.from({ length: 10 }, () => pooled.query(leftovers)));
  expect(shown.flatMap(({ rows }) => rows)).toEqual([]);
});

test('a statement may affect no row only if it says so', async () => {
  const store = postgresStore(pool);
  const deletion = { text: "DELETE FROM counters WHERE id = 'absent'" };
  expect(await store.transact([deletion], deadline())).toMatchObject({ kind: 'conditionFailed' });
  expect(await store.transact([{ ...deletion, allowNoRows: true }], deadline())).toEqual({ kind: 'written' });
});

test('two commits that deadlock both end, once each', async () => {
  const [a, b] = [randomUUID(), randomUUID()];
  const bothHoldOne = gate();
  let arrived = 0;
  const meeting = watched(ownPool(), (text) => {
    if (text !== 'SELECT 1') return undefined;
    if (++arrived === 2) bothHoldOne.open();
    return bothHoldOne.pass();
  });
  const transfer = (from, to) =>
    postgresStore(meeting).transact([sqlIncrement(from), { text: 'SELECT 1' }, sqlIncrement(to)], deadline());
  await Promise.all([transfer(a, b), transfer(b, a)]);
  expect([arrived, await samples.count(a), await samples.count(b)]).toEqual([3, 2, 2]);
});

test.each([
  ['a syntax error', { text: 'UPDTE counters' }, 'write 2: syntax error'],
  ['a broken constraint', { text: "INSERT INTO counters VALUES ('zero', 0)" }, 'write 2: .*counters_n_check'],
  ['too few values', { text: 'SELECT $1::text, $2::text', values: ['a'] }, 'write 2: bind message'],
  ['a value that cannot be sent', { text: 'SELECT $1::json', values: [{ id: 7n }] }, 'write 2: .*BigInt'],
  ['a COMMIT', { text: ' commit' }, 'Remove write 2'],
  ['two statements', { text: 'SELECT 1; COMMIT' }, 'write 2: .*multiple commands'],
  ['a function', () => {}, 'text, values.*write 2'],
])('%s in a write is a permanent error, and commits nothing', async (_label, write, message) => {
  const counter = randomUUID();
  const work = counted(postgresStore(pool), (operation) => {
    operation.write(sqlIncrement(counter));
    operation.write(write);
  });
  await expect(work.send(counter)).rejects.toMatchObject({
    name: 'PermanentStoreError',
    message: expect.stringMatching(message),
  });
  expect(await samples.count(counter)).toBe(0);
});

test('a missing table, database, password or privilege is a permanent error, and nothing runs', async () => {
  await pool.query('CREATE ROLE visitor LOGIN');
  const as = (from, to) => postgresStore(ownPool({ connectionString: server.url.replace(from, to) }));
  for (const [store, message] of [
    [postgresStore(pool, { table: 'absent' }), 'does not exist.*createTable'],
    [as(/postgres$/, 'absent'), 'database "absent"'],
    [as('postgres@', 'needs_password@'), 'password'],
    [as('postgres@', 'visitor@'), 'permission denied'],
  ]) {
    const work = counted(store);
    await expect(work.send('key')).rejects.toMatchObject({
      name: 'PermanentStoreError',
      message: expect.stringMatching(message),
    });
    expect(work.runs).toBe(0);
  }
});

test('a crash of the server in mid-commit is an outage, after which the retry writes once', async () => {
  const counter = randomUUID();
  let crashes = 1;
  const crashing = watched(ownPool(), (text) => text === 'COMMIT' && crashes-- > 0 && server.kill());
  const work = counted(postgresStore(crashing), (operation) => operation.write(sqlIncrement(counter)), {
    leaseSeconds: 1,
  });
  await expect(work.send(counter)).rejects.toMatchObject({ code: 'store_unavailable', retryable: true });
  await expect(work.send('while down')).rejects.toMatchObject({ code: 'store_unavailable' });
  await server.restart();
  await expect.poll(() => work.send(counter)).toBe(2);
  expect([await work.send(counter), await samples.count(counter)]).toEqual([2, 1]);
});

test('a process that freezes in mid-commit does not keep the key locked, and never commits', async () => {
  const record = running({ leaseMs: 0 });
  const store = postgresStore(pool);
  await store.put(record, VACANT, [], deadline());
  const frozen = gate();
  const freezing = postgresStore(watched(ownPool(), (text) => text === 'COMMIT' && frozen.pass()));
  // A frozen process runs no timer either, so only the server can end its transaction.
  const stoppedClock = Object.assign(Object.create(Deadline.of(), { remainingMs: { value: 1000 } }), {
    bound: (call) => call(),
  });
  const late = freezing.put(completed(record), ownedBy(record), [sqlIncrement(record.id)], stoppedClock);
  await frozen.reached;
  expect(await store.put(rivalOf(record), ownedBy(record), [], deadline())).toEqual({ kind: 'written' });
  frozen.open();
  await expect(late).rejects.not.toMatchObject({ name: 'PermanentStoreError' });
  expect(await samples.count(record.id)).toBe(0);
});

test("leases and expiry go by the server's clock", () => expectServerClock(postgresStore(pool)));

test('the table can be made by many at once or by a migration, and only expired keys are cleaned up', async () => {
  await pool.query('CREATE SCHEMA billing');
  const store = postgresStore(pool, { table: 'billing.order' });
  await Promise.all(Array.from({ length: 8 }, () => store.createTable()));
  await pool.query(postgresSchema({ table: 'migrated' }));
  expect(await counted(postgresStore(pool, { table: 'migrated' })).send('key')).toBe(1);

  const work = counted(store);
  await work.send('live');
  await pool.query(
    "INSERT INTO billing.order SELECT n, '', 1, '{}', '', now(), now() - interval '1 s' FROM generate_series(1, 2500) AS n",
  );
  expect([await store.deleteExpired(), await store.deleteExpired()]).toEqual([2500, 0]);
  expect([await work.send('live'), work.runs]).toEqual([1, 1]);
});

test('mistakes in the set-up are named', () => {
  expect(() => postgresStore(new pg.Client(server.url))).toThrow('Pool');
  expect(() => postgresStore(pool, { table: 'keys; DROP TABLE counters' })).toThrow('"table"');
  expect(() => postgresStore(pool, { tableName: 'keys' })).toThrow('"tableName"');
});
