import pg from 'pg';
import { createClient } from 'redis';
import { postgresStore } from '../../../lib/idempotency/stores/postgres/index.js';
import { redisStore } from '../../../lib/idempotency/stores/redis/index.js';

const { STORE, STORE_URL: url } = process.env;

const STORES = {
  redis: async () => redisStore(await createClient({ url }).connect()),
  async postgres() {
    const store = postgresStore(new pg.Pool({ connectionString: url }));
    await store.createTable();
    return store;
  },
};

export const store = await STORES[STORE]();
