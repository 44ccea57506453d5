import { DescribeTableCommand } from '@aws-sdk/client-dynamodb';
import type { Deadline } from '../../shared/deadline.js';
import type { PaymentsTable } from './payments-table.js';

/** How far a scan has come. */
export interface Cursor {
  /** It has read everything that was made before this. */
  readonly doneUntilMs: number;
  /** It is reading on to `toMs`. Lists run newest first, and it goes on below the object `after`. */
  readonly page?: { readonly toMs: number; readonly after: string };
}

const reconcilerPartitionOf = ({ mode }: PaymentsTable): string => `reconciler#${mode}`;

// Each secret has its own cursor, because it may be another account's. Earlier releases also had one for each shard.
const keyOf = (table: PaymentsTable, scan: string, credential: string) => ({
  pk: reconcilerPartitionOf(table),
  sk: `cursor#${scan}#1#0#${credential}`,
});

export async function getCursor(
  table: PaymentsTable,
  scan: string,
  credential: string,
  deadline: Deadline,
): Promise<Cursor | undefined> {
  return (await table.getItem(keyOf(table, scan, credential), deadline))?.cursor;
}

/** Unconditional: any cursor ever saved is true, so two runs at once can only repeat work. */
export async function putCursor(
  table: PaymentsTable,
  scan: string,
  credential: string,
  cursor: Cursor,
  deadline: Deadline,
): Promise<void> {
  await table.database.write([table.put({ ...keyOf(table, scan, credential), cursor })], deadline);
}

/** How far the scan's slowest and its furthest cursor have come, if it has ever run. */
export async function progressOf(table: PaymentsTable, scan: string, deadline: Deadline) {
  const items = await table.getPartition(reconcilerPartitionOf(table), `cursor#${scan}#`, deadline);
  const times: number[] = items.map(({ cursor }) => cursor.doneUntilMs);
  return times.length > 0 ? { slowestMs: Math.min(...times), furthestMs: Math.max(...times) } : undefined;
}

/** No request can have reached the provider before this. */
export async function tableCreatedAtMs({ database, tableName }: PaymentsTable, deadline: Deadline): Promise<number> {
  const { Table } = await deadline.bound(() =>
    database.client.send(new DescribeTableCommand({ TableName: tableName })),
  );
  return Table?.CreationDateTime?.getTime() ?? Date.now();
}
