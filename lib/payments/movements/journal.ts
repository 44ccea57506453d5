import type { Item, Write } from '../../shared/database.js';
import type { Deadline } from '../../shared/deadline.js';
import { digest } from '../../shared/digest.js';
import { hexTime } from '../../shared/ids.js';
import type { Change } from '../domain/changes.js';
import type { MoneyRecord, Payment } from '../domain/model.js';
import { membersOf, toRecord } from '../store/items.js';
import type { PaymentsTable } from '../store/payments-table.js';
import { keyOfTransfer, type Movement, oppositeOf, type Transfer, timeOf, transfersOf, without } from './movement.js';

// How movements are stored. They are in partitions of the check index that the reconciler does not read, sorted by when
// the money moved. A succeeded payment needs no more checks, so its own item stands for its capture, which saves a write.
// Every other movement is a small item, written in the same transaction as its record.

/** A movement that is recorded later than this could belong to a period that is closed already. */
export const LATE_AFTER_MS = 10_000;

export const isLate = ({ movedAtMs, recordedAtMs }: Movement): boolean => recordedAtMs - movedAtMs > LATE_AFTER_MS;

export const queueOf = (shard: number): string => `moved#${shard}`;
/** Holds a copy of each late movement, sorted by when it was recorded. */
export const latePartitionOf = ({ mode }: PaymentsTable): string => `late#${mode}`;
const partitionOf = ({ tenant, id }: MoneyRecord): string => `movements#${tenant}#${id}`;

/** A disputed payment is checked again, so it needs its place in the index back. */
const standsForCapture = (record: MoneyRecord | undefined): record is Payment =>
  record?.kind === 'payment' && record.status === 'succeeded' && record.disputes.length === 0;

/** What a change adds to its record's item, and to its transaction, for the money that it shows to have moved. */
export function movementsOf(table: PaymentsTable, { record, previous, seen }: Change) {
  const [before, after] = [previous ? transfersOf(previous) : [], transfersOf(record)];
  const nowMs = Date.now();
  const movements = [...without(before, after).map(oppositeOf), ...without(after, before)].map((transfer) =>
    toMovement(record, transfer, timeOf(transfer, seen) ?? nowMs, nowMs),
  );
  const separate = standsForCapture(record) ? [] : [...movements, ...capturesIn(previous)];
  const putLate = (movement: Movement) =>
    table.put({ pk: latePartitionOf(table), sk: hexTime(movement.recordedAtMs) + movement.id, movement });
  const writes = [
    ...separate.map((each) => putMovement(table, record, each)),
    ...movements.filter(isLate).map(putLate),
  ];
  return { attributes: captureAttributesOf(table, record), writes };
}

export const captureAttributesOf = (table: PaymentsTable, record: MoneyRecord): Item =>
  standsForCapture(record) ? indexAttributes(table, record, record.succeededAtMs ?? 0) : {};

export const putMovement = (table: PaymentsTable, record: MoneyRecord, movement: Movement): Write =>
  table.put({
    pk: partitionOf(record),
    sk: movement.id,
    ...indexAttributes(table, record, movement.movedAtMs),
    movement,
  });

const indexAttributes = (table: PaymentsTable, { id }: MoneyRecord, movedAtMs: number): Item =>
  table.checkAttributes(queueOf(table.shardOf(id)), movedAtMs);

/** A capture is dated by its payment, so it is the same movement in whichever item it is stored. */
export function toMovement(record: MoneyRecord, transfer: Transfer, movedAtMs: number, recordedAtMs: number): Movement {
  const { id, version, tenant, paymentId, currency } = record;
  const isCapture = record.kind === 'payment' && transfer.type === 'capture';
  const capturedAtMs = (isCapture && record.succeededAtMs) || movedAtMs;
  return {
    ...transfer,
    id: `mov_${digest(`${id} ${keyOfTransfer(transfer)} ${isCapture ? 0 : version}`).slice(0, 22)}`,
    currency,
    movedAtMs: capturedAtMs,
    recordedAtMs: isCapture ? (record.successSeenAtMs ?? capturedAtMs) : recordedAtMs,
    tenant,
    paymentId,
    ...(record.kind === 'refund'
      ? { reference: record.paymentReference, refundId: id, refundReference: record.reference }
      : { reference: record.reference, refundId: null, refundReference: null }),
  };
}

const capturesIn = (record: MoneyRecord | undefined): Movement[] =>
  standsForCapture(record) ? transfersOf(record).map((capture) => toMovement(record, capture, 0, 0)) : [];

/** The movement of an item in the index, or in the partition of late movements. */
export const movementsIn = (item: Item): Movement[] =>
  item.movement ? [membersOf<{ movement: Movement }>(item).movement] : capturesIn(toRecord(item));

export async function storedMovementsOf(table: PaymentsTable, record: MoneyRecord, by: Deadline): Promise<Movement[]> {
  if (standsForCapture(record)) return capturesIn(record);
  return (await table.getPartition(partitionOf(record), '', by)).flatMap(movementsIn);
}
