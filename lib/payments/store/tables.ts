import type { Item } from '../../shared/database.js';
import type { IndexShape, TableShape } from '../../shared/table-shape.js';

export const TABLE_KEYS = { partitionKey: 'pk', sortKey: 'sk' } as const;
/** A tenant's payments, and apart from them its refunds, by id and so by time. */
export const LIST_INDEX = { name: 'list', partitionKey: 'listShard', sortKey: 'id' } as const;
/** What the reconciler must ask the provider about again, by when. */
export const CHECK_INDEX = { name: 'check', partitionKey: 'checkShard', sortKey: 'checkAt' } as const;
/** A payment's or a refund's key, by the provider's id. */
export const PROVIDER_INDEX = { name: 'provider', partitionKey: 'providerId', isKeysOnly: true } as const;
/** The sandbox's objects of one kind, by time. */
export const CREATED_INDEX = { name: 'created', partitionKey: 'kind', sortKey: 'created' } as const;

export const PAYMENTS_TABLE: TableShape = {
  ...TABLE_KEYS,
  indexes: [LIST_INDEX, CHECK_INDEX, PROVIDER_INDEX],
  hasStream: true,
};
export const SANDBOX_TABLE: TableShape = { ...TABLE_KEYS, indexes: [CREATED_INDEX] };

/** The table's own keys, or an index's. */
export type Keys = Partial<IndexShape> & Pick<IndexShape, 'partitionKey'>;

/** A query of one partition, with a condition on its sort key. The table is read as it is now, and an index may trail. */
export const queryOf = (tableName: string, keys: Keys, partition: string, condition?: string, values?: Item) => ({
  TableName: tableName,
  IndexName: keys.name,
  KeyConditionExpression: `${keys.partitionKey} = :partition${condition ? ` AND ${condition}` : ''}`,
  ExpressionAttributeValues: { ':partition': partition, ...values },
  ConsistentRead: keys.name === undefined,
});
