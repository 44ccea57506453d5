import { setTimeout as sleep } from 'node:timers/promises';
import { movementView } from '../../api/index.js';
import { Books, CLOSES_AFTER_MS, isMigrated, migrate, type Services } from '../../payments/index.js';
import type { DateRange } from '../../shared/date-range.js';
import { showProgress } from '../terminal.js';

/** The books, with every record of an earlier release in them. All time before `closeUntilMs` is closed first. */
export async function openBooks(services: Services, closeUntilMs = 0): Promise<Books> {
  for (let total = 0; !(await isMigrated(services)); total += (await migrate(services)).migrated) {
    showProgress(`Earlier records added so far: ${total}`);
  }
  const waitMs = closeUntilMs + CLOSES_AFTER_MS - Date.now();
  if (waitMs > 0) {
    console.error(`The period has only just ended. Waiting ${Math.ceil(waitMs / 1000)} seconds for its last writes.`);
    await sleep(waitMs);
  }
  return Books.open(services, closeUntilMs);
}

/** Closes a range that has ended, so that it gives the same rows for ever. */
export async function* movementRows(services: Services, range: DateRange) {
  const hasEnded = range.toMs <= Date.now();
  if (!hasEnded) console.error('This period has not ended, so a later export can have more rows.');
  const books = await openBooks(services, hasEnded ? range.toMs : 0);
  for await (const movement of books.movementsIn(range)) yield { ...movementView(movement), tenant: movement.tenant };
}
