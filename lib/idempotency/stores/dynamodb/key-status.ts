import type { Item } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import { checkedStore } from '../../core/checked-store.js';
import { type KeyStatus, statusOfKey } from '../../core/key-status.js';
import { keyId } from '../../core/record.js';
import { httpScopeOf } from '../../http/scope.js';
import type { TableOptions } from '../../table-options.js';
import { dynamoDBStore } from './dynamodb-store.js';
import { toRecord } from './key-item.js';
import { isSpread, type PackedText, unpackInline } from './packed-text.js';

/** The status of an HTTP key of a service without a `name`, or nothing if the key is unused or has expired. */
export async function readKey(table: TableOptions, tenant: string, key: string, deadline: Deadline) {
  const { record, nowMs } = await checkedStore(dynamoDBStore(table)).get(keyId(httpScopeOf(), tenant, key), deadline);
  return record && statusOfKey(record, nowMs);
}

/** The same for a scanned item. Texts that are spread over other items are left out, and so are those items. */
export function keyStatusOfItem(item: Item): KeyStatus | undefined {
  if (item.state === undefined || item.expiresAtMs <= Date.now()) return undefined;
  const record = { ...toRecord(item), response: inline(item.answer), checkpoints: inline(item.checkpoints) };
  return statusOfKey(record, Date.now());
}

const inline = (packed: PackedText | undefined) =>
  packed === undefined || isSpread(packed) ? undefined : unpackInline(packed);
