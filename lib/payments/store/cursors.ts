import { DescribeTableCommand } from '@aws-sdk/client-dynamodb';
import type { Deadline } from '../../shared/deadline.js';
import type { PaymentsTable } from './payments-table.js';

/** The part of a list that is still to be read, with both ends. Lists run newest first, and go on below `after`. */
export interface Slice {
  readonly fromMs: number;
  readonly toMs: number;
  readonly after?: string;
}

/** How far a scan has come: all of its shard's time before `doneUntilMs`, and perhaps part of the next window. */
export interface Cursor {
  readonly doneUntilMs: number;
  readonly window?: { readonly toMs: number; readonly unfinished: readonly Slice[] };
}

/** Each number of shards splits time its own way, and each account has its own lists. So each has its own cursors. */
export interface CursorKey {
  readonly scan: string;
  readonly shards: number;
  readonly shard: number;
  /** Names a secret of the account that was read. Format 1 did not record that. */
  readonly credential?: string;
}

export type SavedCursor = CursorKey & { readonly cursor: Cursor };

export const reconcilerPartitionOf = ({ mode }: PaymentsTable): string => `reconciler#${mode}`;

export async function getCursors(table: PaymentsTable, scan: string, deadline: Deadline): Promise<SavedCursor[]> {
  const items = await table.getPartition(reconcilerPartitionOf(table), `cursor#${scan}#`, deadline);
  return items.map(({ sk, cursor }) => {
    const [, , shards, shard, credential] = String(sk).split('#');
    return { scan, shards: Number(shards), shard: Number(shard), credential, cursor };
  });
}

/** Unconditional: any cursor ever saved is true, so two runs at once can only repeat work. */
export async function putCursor(table: PaymentsTable, saved: Required<SavedCursor>, deadline: Deadline): Promise<void> {
  const { scan, shards, shard, credential, cursor } = saved;
  const sk = ['cursor', scan, shards, shard, credential].join('#');
  await table.database.write([table.put({ pk: reconcilerPartitionOf(table), sk, cursor })], deadline);
}

/** The latest time before which some whole team of shards has read everything, if any has run. */
export function doneUntilMsOf(cursors: readonly SavedCursor[]): number | undefined {
  const doneOfShard = (shards: number, shard: number) =>
    Math.max(
      ...cursors.flatMap((saved) => (saved.shards === shards && saved.shard === shard ? saved.cursor.doneUntilMs : [])),
    );
  const doneOfTeam = (shards: number) =>
    Math.min(...Array.from({ length: shards }, (_, shard) => doneOfShard(shards, shard)));
  const doneUntilMs = Math.max(...[...new Set(cursors.map(({ shards }) => shards))].map(doneOfTeam));
  return Number.isFinite(doneUntilMs) ? doneUntilMs : undefined;
}

/** No request can have reached the provider before this. */
export async function tableCreatedAtMs({ database, tableName }: PaymentsTable, deadline: Deadline): Promise<number> {
  const { Table } = await deadline.bound(() =>
    database.client.send(new DescribeTableCommand({ TableName: tableName })),
  );
  return Table?.CreationDateTime?.getTime() ?? Date.now();
}
