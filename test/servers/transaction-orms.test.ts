import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { idempotent } from '../../lib/idempotency/index.js';
import { postgresStore } from '../../lib/idempotency/stores/postgres/index.js';
import { gate } from '../support/library.js';
import { installPrisma, ORM_NAMES, openOrm, WALLETS_TABLE } from './support/orms.js';
import { openPool, startPgBouncer, startPostgres } from './support/postgres.js';
import { startProgram } from './support/program.js';
import { startRelay } from './support/relay.js';

const prismaFolder = mkdtempSync(join(tmpdir(), 'prisma-'));
let server;
let bouncer;
let pool;

beforeAll(async () => {
  [server] = await Promise.all([startPostgres(), installPrisma(prismaFolder)]);
  bouncer = await startPgBouncer(server, 12);
  pool = openPool(server.url);
  await pool.query(WALLETS_TABLE);
  await postgresStore(pool).createTable();
}, 600_000);
afterAll(async () => {
  await pool.end();
  await bouncer.stop();
  await server.stop();
  rmSync(prismaFolder, { recursive: true });
});

async function newWallet(owner = randomUUID()) {
  await pool.query('INSERT INTO wallets VALUES ($1, 100)', [owner]);
  return owner;
}
const balanceOf = async (owner) =>
  (await pool.query('SELECT balance FROM wallets WHERE owner = $1', [owner])).rows[0].balance;

/** A function that debits the wallet whose owner is its key, and then does `after` in the same transaction. */
async function payWith(name, url, after = () => {}) {
  const { store, debit, close } = await openOrm(name, url, prismaFolder);
  onTestFinished(close);
  const work = (owner) => async (client) => {
    const balance = await debit(client, owner);
    await after();
    return balance;
  };
  return idempotent((owner, { transaction }) => transaction('debit', work(owner)), { name: 'pay', key: String, store });
}

describe.each(['direct', 'behind PgBouncer'])('%s', (route) => {
  test.each(['before', 'after'])(
    'a process that is killed just %s COMMIT debits once, with every client',
    async (moment) => {
      const { url } = route === 'direct' ? server : bouncer;
      const suffix = randomUUID();
      const owners = await Promise.all(ORM_NAMES.map((name) => newWallet(name + suffix)));
      const relay = await startRelay(Number(new URL(url).port));
      let stopped = 0;
      relay.onRequest = (chunk, send, connection) => {
        connection.isCommitting ||= /commit;?\0/i.test(chunk.toString());
        if (connection.isCommitting && moment === 'before') stopped++;
        else send();
      };
      relay.onReply = (chunk, send, connection) => {
        if (!connection.isCommitting) send();
        else if (chunk.includes('COMMIT\0')) stopped++;
      };
      const app = join(import.meta.dirname, 'support/transaction-app.ts');
      const parameters = ['--import', 'tsx', app, url.replace(/:\d+/, `:${relay.port}`), prismaFolder, suffix];
      const program = await startProgram(process.execPath, parameters, /Started/);
      onTestFinished(program.stop);
      await expect.poll(() => stopped).toBeGreaterThanOrEqual(ORM_NAMES.length);
      await program.stop();
      expect(await Promise.all(owners.map(balanceOf))).toEqual(owners.map(() => (moment === 'before' ? 100 : 90)));

      for (const [index, name] of ORM_NAMES.entries()) {
        const pay = await payWith(name, url);
        expect([name, await vi.waitFor(() => pay(owners[index]), 30_000), await balanceOf(owners[index])]).toEqual([
          name,
          90,
          90,
        ]);
      }
    },
  );
});

describe.each(ORM_NAMES)('with %s', (name) => {
  test('an error of the function rolls back, reaches the handler as it is, and lets a retry run', async () => {
    const [owner, error] = [await newWallet(), new Error('Over the limit')];
    const pay = await payWith(name, server.url, vi.fn().mockRejectedValueOnce(error));
    await expect(pay(owner)).rejects.toBe(error);
    expect([await balanceOf(owner), await pay(owner), await pay(owner), await balanceOf(owner)]).toEqual([
      100, 90, 90, 90,
    ]);
  });

  test('an attempt that has lost its key commits nothing', async () => {
    const [owner, paused] = [await newWallet(), gate()];
    const paid = (await payWith(name, server.url, paused.pass))(owner);
    await paused.reached;
    await pool.query(
      'UPDATE idempotency_keys SET owner = \'rival\', content = (content::jsonb || \'{"owner":"rival"}\')::json WHERE response IS NULL',
    );
    paused.open();
    await expect(paid).rejects.toMatchObject({ code: 'idempotency_key_in_use' });
    expect(await balanceOf(owner)).toBe(100);
  });

  test('serializable transactions that meet each other all end, once each', async () => {
    const owner = await newWallet();
    const url = `${server.url}?options=${encodeURIComponent('-c default_transaction_isolation=serializable')}`;
    const { store, debit, close } = await openOrm(name, url, prismaFolder);
    onTestFinished(close);
    const pay = idempotent((_key, { transaction }) => transaction('debit', (client) => debit(client, owner)), {
      name: owner,
      key: String,
      store,
    });
    const balances = await Promise.all(['a', 'b', 'c', 'd', 'e'].map((key) => pay(key)));
    expect([balances.sort(), await balanceOf(owner)]).toEqual([[50, 60, 70, 80, 90], 50]);
  });
});
