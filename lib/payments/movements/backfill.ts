import type { Write } from '../../shared/database.js';
import { createdAtMsOf, type MoneyRecord } from '../domain/model.js';
import type { Services } from '../operations/services.js';
import { putMovement, storedMovementsOf, toMovement } from './journal.js';
import { kindOfTransfer, type Transfer, timeOf, transfersOf, without } from './movement.js';

/** The writes of the movements that a record of an earlier release shows, and that are not stored yet. */
export async function missingMovementsOf(services: Services, record: MoneyRecord): Promise<Write[]> {
  const { table, deadline } = services;
  const transfers = transfersOf(record);
  if (transfers.length === 0) return [];
  const missing = without(transfers, await storedMovementsOf(table, record, deadline));
  return Promise.all(
    missing.map(async (transfer) => {
      const movedAtMs = await movedAtMsOf(services, record, transfer);
      // No stored record has version 0, so this replaces no movement that a later change made.
      return putMovement(table, record, toMovement({ ...record, version: 0 }, transfer, movedAtMs, movedAtMs));
    }),
  );
}

/** Those records have no time for a dispute or for a refund's failure, so the provider is asked. */
async function movedAtMsOf({ provider, deadline }: Services, record: MoneyRecord, transfer: Transfer): Promise<number> {
  const createdAtMs = createdAtMsOf(record.id);
  if (transfer.type === 'capture' || transfer.type === 'refund') return createdAtMs;
  const object = await (await provider()).get(kindOfTransfer(transfer), transfer.providerId, deadline);
  return timeOf(transfer, object) ?? record.updatedAtMs ?? createdAtMs;
}
