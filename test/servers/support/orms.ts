import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { eq } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import knex from 'knex';
import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import { DataSource, EntitySchema } from 'typeorm';
import { postgresStore } from '../../../lib/idempotency/stores/postgres/index.js';
import { openPool } from './postgres.js';

export const WALLETS_TABLE = 'CREATE TABLE wallets (owner text PRIMARY KEY, balance integer NOT NULL)';

// Prisma is too large to be a dependency of ours.
const PRISMA = ['prisma', '@prisma/client', '@prisma/adapter-pg'].map((name) => `${name}@7.10.1`);
const PRISMA_SCHEMA = `
generator client {
  provider = "prisma-client-js"
  output = "./client"
}
datasource db {
  provider = "postgresql"
}
model wallets {
  owner String @id
  balance Int
}`;

export async function installPrisma(cwd) {
  const run = promisify(execFile);
  await run('npm', ['install', '--prefix', cwd, '--ignore-scripts', '--no-audit', '--prefer-offline', ...PRISMA], {
    cwd,
  });
  writeFileSync(join(cwd, 'schema.prisma'), PRISMA_SCHEMA);
  // No telemetry, and no download of the engine for migrations, which `generate` does not run.
  const env = { ...process.env, CHECKPOINT_DISABLE: '1', PRISMA_SCHEMA_ENGINE_BINARY: process.execPath };
  await run(process.execPath, ['node_modules/prisma/build/index.js', 'generate'], { cwd, env });
}

/** For each client: the store's option `transaction` as the docs show it, and how to read and write a balance. */
const ORMS = {
  pg: () => ({
    read: async (client, owner) =>
      (await client.query('SELECT balance FROM wallets WHERE owner = $1', [owner])).rows[0],
    write: (client, owner, balance) =>
      client.query('UPDATE wallets SET balance = $2 WHERE owner = $1', [owner, balance]),
  }),

  Knex({ url }) {
    const db = knex({ client: 'pg', connection: url, log: { warn() {} } });
    return {
      transaction: (run) => db.transaction((trx) => run(trx, (sql) => trx.raw(sql))),
      read: (trx, owner) => trx('wallets').where({ owner }).first(),
      write: (trx, owner, balance) => trx('wallets').where({ owner }).update({ balance }),
      close: () => db.destroy(),
    };
  },

  Kysely({ pool }) {
    const db = new Kysely({ dialect: new PostgresDialect({ pool }) });
    return {
      transaction: (run) =>
        db.transaction().execute((trx) => run(trx, (sql) => trx.executeQuery(CompiledQuery.raw(sql)))),
      read: (trx, owner) => trx.selectFrom('wallets').selectAll().where('owner', '=', owner).executeTakeFirst(),
      write: (trx, owner, balance) => trx.updateTable('wallets').set({ balance }).where('owner', '=', owner).execute(),
    };
  },

  Drizzle({ pool }) {
    const db = drizzle(pool);
    const wallets = pgTable('wallets', { owner: text().primaryKey(), balance: integer() });
    return {
      transaction: (run) => db.transaction((tx) => run(tx, (sql) => tx.execute(sql))),
      read: async (tx, owner) => (await tx.select().from(wallets).where(eq(wallets.owner, owner)))[0],
      write: (tx, owner, balance) => tx.update(wallets).set({ balance }).where(eq(wallets.owner, owner)),
    };
  },

  async TypeORM({ url }) {
    const columns = { owner: { type: 'text', primary: true }, balance: { type: 'integer' } };
    const entities = [new EntitySchema({ name: 'wallets', columns })];
    const dataSource = await new DataSource({ type: 'postgres', url, entities }).initialize();
    return {
      transaction: (run) => dataSource.transaction((manager) => run(manager, (sql) => manager.query(sql))),
      read: (manager, owner) => manager.findOneBy('wallets', { owner }),
      write: (manager, owner, balance) => manager.update('wallets', { owner }, { balance }),
      close: () => dataSource.destroy(),
    };
  },

  Prisma({ url, prismaFolder }) {
    const require = createRequire(join(prismaFolder, 'index.js'));
    const adapter = new (require('@prisma/adapter-pg').PrismaPg)({ connectionString: url });
    const prisma = new (require('./client').PrismaClient)({ adapter });
    const limits = { maxWait: 30_000, timeout: 30_000 };
    return {
      transaction: (run) => prisma.$transaction((tx) => run(tx, (sql) => tx.$executeRawUnsafe(sql)), limits),
      read: (tx, owner) => tx.wallets.findUnique({ where: { owner } }),
      write: (tx, owner, balance) => tx.wallets.update({ where: { owner }, data: { balance } }),
      close: () => prisma.$disconnect(),
    };
  },
};

export const ORM_NAMES = Object.keys(ORMS);

/** A store on one client, and a transaction's function that reads a balance, takes 10 from it and returns the rest. */
export async function openOrm(name, url, prismaFolder) {
  const pool = openPool(url);
  const { transaction, read, write, close } = await ORMS[name]({ url, pool, prismaFolder });
  return {
    store: postgresStore(pool, { transaction }),
    async debit(client, owner) {
      const balance = (await read(client, owner)).balance - 10;
      await write(client, owner, balance);
      return balance;
    },
    close: () => Promise.all([close?.(), pool.end()]),
  };
}
