import type { Item } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import { checkedStore } from '../../core/checked-store.js';
import { statusOfKey } from '../../core/key-status.js';
import { keyId } from '../../core/record.js';
import { httpScopeOf } from '../../http/scope.js';
import type { TableOptions } from '../../table-options.js';
import { dynamoDBStore } from './dynamodb-store.js';
import { snapshotOf } from './key-item.js';
import type { Table } from './packed-text.js';

/** The status of an HTTP key of a service without a `name`, or nothing if the key is unused or has expired. */
export async function readKey(table: TableOptions, tenant: string, key: string, deadline: Deadline) {
  const { record, nowMs } = await checkedStore(dynamoDBStore(table)).get(keyId(httpScopeOf(), tenant, key), deadline);
  return record && statusOfKey(record, nowMs);
}

/** The same for a scanned item. One without a state is only a part of a long text. */
export async function keyStatusOfItem(item: Item, table: Table) {
  const { record, nowMs } = await snapshotOf(item.state && item, table);
  return record && statusOfKey(record, nowMs);
}
