import type { ScanCommandInput } from '@aws-sdk/lib-dynamodb';
import { createdAtMsOf, type MoneyRecord, type Services, toRecord } from '../../payments/index.js';
import type { Item } from '../../shared/database.js';
import type { DateRange } from '../../shared/date-range.js';
import { hexTime } from '../../shared/ids.js';

/** Every matching item of a table, in no order, with one page in memory at a time. */
export async function* scanItems({ table, deadline }: Services, input: ScanCommandInput): AsyncGenerator<Item> {
  let startKey: Item | undefined;
  do {
    const page = await table.database.scan({ ...input, ConsistentRead: true, ExclusiveStartKey: startKey }, deadline);
    yield* page.items;
    startKey = page.lastKey;
  } while (startKey);
}

/** The items of all tenants' payments and refunds that were created in the range. No index spans tenants. */
export function recordItemsIn(services: Services, { fromMs, toMs }: DateRange): AsyncGenerator<Item> {
  const [from, to] = [hexTime(fromMs), hexTime(toMs)];
  return scanItems(services, {
    TableName: services.table.tableName,
    // An id starts with its time and is longer than these bounds, so the upper one is left out.
    FilterExpression: '#mode = :mode AND (id BETWEEN :payFrom AND :payTo OR id BETWEEN :reFrom AND :reTo)',
    // A local table holds every mode's records.
    ExpressionAttributeNames: { '#mode': 'mode' },
    ExpressionAttributeValues: {
      ':mode': services.table.mode,
      ':payFrom': `pay_${from}`,
      ':payTo': `pay_${to}`,
      ':reFrom': `re_${from}`,
      ':reTo': `re_${to}`,
    },
  });
}

export async function* recordsIn(services: Services, range: DateRange): AsyncGenerator<MoneyRecord> {
  for await (const item of recordItemsIn(services, range)) yield toRecord(item);
}

/** The records with these ids, in whichever tenant. */
export async function* findRecords(services: Services, ids: readonly string[]): AsyncGenerator<MoneyRecord, undefined> {
  if (ids.length === 0) return;
  const timesMs = ids.map(createdAtMsOf);
  const range = { fromMs: Math.min(...timesMs), toMs: Math.max(...timesMs) + 1 };
  for await (const record of recordsIn(services, range)) if (ids.includes(record.id)) yield record;
}
