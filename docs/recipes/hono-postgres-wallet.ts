import { serve } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import { jwt } from 'hono/jwt';
import { idempotency } from 'idempotent-payments/hono';
import { postgresStore } from 'idempotent-payments/postgres';
import pg from 'pg';

// Your migrations make these:
//   CREATE TABLE wallets (owner text PRIMARY KEY, balance bigint NOT NULL);
//   CREATE TABLE transfers (id uuid PRIMARY KEY, sender text NOT NULL, recipient text NOT NULL, amount bigint NOT NULL);

const { PORT = '3000', DATABASE_URL, JWT_SECRET = '' } = process.env;
// Without a listener, an idle connection that breaks would end the process.
const pool = new pg.Pool({ connectionString: DATABASE_URL }).on('error', (error) => console.error(error.message));
const store = postgresStore(pool);
await store.createTable();
setInterval(() => store.deleteExpired().catch(console.error), 3600_000).unref();

const callerOf = (c: Context) => (c.get('jwtPayload') as { sub: string }).sub;
const isOwner = (value: unknown): value is string => typeof value === 'string' && /^\P{Cc}+$/u.test(value);

const app = new Hono().post(
  '/transfers',
  jwt({ secret: JWT_SECRET, alg: 'HS256' }),
  // The handler only describes writes, so one transaction takes the key, moves the money and stores the response.
  idempotency({ name: 'wallet', store, tenant: callerOf, writesOnly: true }),
  async (c) => {
    const { operationId, write } = c.get('idempotency');
    const from = callerOf(c);
    const { to, amount } = (await c.req.json().catch(() => null)) ?? {};
    if (!isOwner(to) || to === from || !Number.isSafeInteger(amount) || amount <= 0) {
      return c.json({ error: 'Give another wallet in "to" and a whole "amount" above zero' }, 400);
    }

    // Locking both wallets in one order keeps opposite transfers from deadlocking.
    write({
      text: 'SELECT FROM wallets WHERE owner IN ($1, $2) ORDER BY owner FOR UPDATE',
      values: [from, to],
      allowNoRows: true,
    });
    // A statement that affects no row undoes them all, and its `ifConditionFails` gives the response instead.
    write(
      { text: 'UPDATE wallets SET balance = balance - $2 WHERE owner = $1 AND balance >= $2', values: [from, amount] },
      { ifConditionFails: () => c.json({ error: 'Insufficient funds' }, 402) },
    );
    write(
      { text: 'UPDATE wallets SET balance = balance + $2 WHERE owner = $1', values: [to, amount] },
      { ifConditionFails: () => c.json({ error: 'No such wallet' }, 404) },
    );
    write({ text: 'INSERT INTO transfers VALUES ($1, $2, $3, $4)', values: [operationId, from, to, amount] });
    return c.json({ transferId: operationId }, 201);
  },
);

serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(PORT) }, ({ port }) =>
  console.log(`Listening on http://127.0.0.1:${port}`),
);
