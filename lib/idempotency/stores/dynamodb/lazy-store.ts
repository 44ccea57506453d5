import type { Write } from '../../../shared/database.js';
import type { Store } from '../../core/store.js';
import type { TableOptions } from '../../table-options.js';
import { keyTableNameOf } from './key-table.js';

/** `dynamoDBStore` for entry points that must not load the AWS SDK when they are given another store. */
export function lazyDynamoDBStore(options: TableOptions): Store<Write> {
  const tableName = keyTableNameOf(options);
  const loading = import('./dynamodb-store.js').then(({ dynamoDBStore }) => dynamoDBStore({ ...options, tableName }));
  return {
    get: async (...call) => (await loading).get(...call),
    put: async (...call) => (await loading).put(...call),
    transact: async (...call) => (await loading).transact(...call),
  };
}
