import type { Item } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import { checkedStore } from '../../core/checked-store.js';
import { HTTP_SCOPE } from '../../core/key.js';
import { type KeyStatus, statusOfKey } from '../../core/key-status.js';
import { keyId } from '../../core/record.js';
import type { TableOptions } from '../../table-options.js';
import { dynamoDBStore } from './dynamodb-store.js';
import { toRecord } from './key-item.js';
import { isSpread, type PackedText, unpackInline } from './packed-text.js';

/** The status of an HTTP key of a service without a `name`, or nothing if the key is unused or has expired. */
export async function readKey(
  table: TableOptions,
  tenant: string,
  key: string,
  deadline: Deadline,
): Promise<KeyStatus | undefined> {
  return statusOfKey(await checkedStore(dynamoDBStore(table)).get(keyId(HTTP_SCOPE, tenant, key), deadline));
}

/** The same for a scanned item. Texts that are spread over other items are left out, and so are those items. */
export function keyStatusOfItem(item: Item): KeyStatus | undefined {
  if (item.state === undefined) return undefined;
  const record = { ...toRecord(item), response: inline(item.answer), checkpoints: inline(item.checkpoints) };
  return statusOfKey({ record, nowMs: Date.now() });
}

const inline = (packed: PackedText | undefined) =>
  packed === undefined || isSpread(packed) ? undefined : unpackInline(packed);
