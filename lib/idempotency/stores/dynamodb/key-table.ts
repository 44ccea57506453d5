import type { TableOptions } from '../../table-options.js';

/** The key table's shape, for whoever creates it: the CDK construct, the local runner, the test kit. */
export const KEY_TABLE = { partitionKey: 'pk', timeToLiveAttribute: 'expiresAt' } as const;

/** Where the library looks for its table when it is given no `tableName`. */
export const KEY_TABLE_VARIABLE = 'IDEMPOTENCY_TABLE_NAME';

/** All that the library does to the key table. IAM judges a transaction's Put as `PutItem`. PartiQL is only for batches. */
export const KEY_TABLE_ACTIONS = ['PutItem', 'GetItem', 'PartiQLInsert', 'PartiQLUpdate', 'PartiQLSelect'] as const;

export function keyTableNameOf({ tableName = process.env[KEY_TABLE_VARIABLE] }: TableOptions): string {
  if (tableName) return tableName;
  throw new TypeError(`Set option "tableName" or "store", or the environment variable ${KEY_TABLE_VARIABLE}.`);
}
