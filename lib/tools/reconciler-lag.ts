import { progressOf, type Services, tableCreatedAtMs } from '../payments/index.js';

/** How far the reconciler's scans are behind. They start where the table began, so a new deployment is not behind. */
export async function reconcilerLagMs({ table, deadline }: Services): Promise<number> {
  const doneUntilMs = async (scan: string) =>
    (await progressOf(table, scan, deadline))?.furthestMs ?? tableCreatedAtMs(table, deadline);
  return Math.max(0, Date.now() - Math.min(...(await Promise.all(['refunds', 'disputes'].map(doneUntilMs)))));
}
