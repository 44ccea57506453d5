// Compiled, never run.
import { Cluster, Redis } from 'ioredis';
import pg from 'pg';
import { createClient, createCluster } from 'redis';
import { idempotent, withIdempotency } from '../../../lib/idempotency/index.js';
import { postgresStore, type Run } from '../../../lib/idempotency/stores/postgres/index.js';
import { encryptedStore, redisStore } from '../../../lib/idempotency/stores/redis/index.js';

const sql = { text: 'DELETE FROM carts WHERE id = $1', values: [1] };
const action = { Delete: { TableName: 'carts', Key: { id: 1 } } };
const keyed = { name: 'work', key: (id: string) => id };

for (const client of [new Cluster([]), createClient(), createCluster({ rootNodes: [] })]) redisStore(client);
const redis = redisStore(new Redis());
const postgres = postgresStore(new pg.Pool());
// @ts-expect-error: a lone client is no pool
postgresStore(new pg.Client());

idempotent((_id: string, { write }) => write(sql), { ...keyed, store: postgres });
idempotent((_id: string, { write }) => write(sql), { ...keyed, store: encryptedStore(postgres, { keys: [] }) });
withIdempotency((_event, { idempotency }) => idempotency.write(sql), { store: postgres, writesOnly: true });
// @ts-expect-error: not SQL
idempotent((_id: string, { write }) => write(action), { ...keyed, store: postgres });

idempotent((_id: string, { operationId }) => operationId, { ...keyed, store: redis });
// @ts-expect-error: Redis has no writes
idempotent((_id: string, { write }) => write(sql), { ...keyed, store: redis });
// @ts-expect-error: nor has it when it is encrypted
withIdempotency((_event, { idempotency }) => idempotency.write(action), { store: encryptedStore(redis, { keys: [] }) });
// @ts-expect-error: so it cannot do with writes only
withIdempotency(() => {}, { store: redis, writesOnly: true });

const balanceOf = async (client: pg.PoolClient) => (await client.query<{ n: number }>('SELECT 1 AS n')).rows[0]?.n;
idempotent((_id: string, { transaction }) => transaction('read', balanceOf), { ...keyed, store: postgres });
const withOrm = postgresStore(new pg.Pool(), {
  transaction: (run: Run<{ orm: 1 }>) => run({ orm: 1 }, async () => {}),
});
idempotent((_id: string, { transaction }) => transaction('read', ({ orm }) => orm), { ...keyed, store: withOrm });
// @ts-expect-error: the ORM's transaction is no client of pg
idempotent((_id: string, { transaction }) => transaction('read', balanceOf), { ...keyed, store: withOrm });
