import { followOldLog } from '../operations/earlier-releases.js';
import type { Services } from '../operations/services.js';
import { checkDue } from './checks.js';
import { type Report, Run } from './run.js';
import { scanAll, scanOldPayments } from './scans.js';
import { settleDue } from './settle.js';

export type OnObjectFailure = (id: string, error: unknown) => void;

/** A run starts every minute. Two at once would be correct, but would read everything twice. */
const LONGEST_SETTLE_MS = 55_000;

/**
 * Records whatever the provider did for this deployment and our table does not show. It never moves money.
 * Each shard's checks are an invocation of their own, so that no one process limits how many there can be.
 */
export function reconcile(services: Services, shard: number, onObjectFailure: OnObjectFailure): Promise<Report> {
  const run = new Run(services, onObjectFailure);
  const work = async () => {
    // It reads the deployment's history anew, which tells the scans whose objects are ours.
    await services.deployment.remember(services.deadline);
    const once =
      shard === 0 ? [scanAll(run, 'refund'), scanAll(run, 'dispute'), scanOldPayments(run), followOldLogs(run)] : [];
    await run.all([checkDue(run, shard), ...once]);
  };
  return run.all([work()]);
}

/** Settles the payments and refunds whose outcome is unknown and whose callers have stopped retrying. */
export function settle(services: Services, onObjectFailure: OnObjectFailure): Promise<Report> {
  const run = new Run({ ...services, deadline: services.deadline.within(LONGEST_SETTLE_MS) }, onObjectFailure);
  return run.all([services.deployment.remember(services.deadline).then(() => settleDue(run))]);
}

async function followOldLogs(run: Run): Promise<void> {
  const { table, deadline } = run.services;
  for await (const logs of table.due('sends', Date.now(), deadline)) {
    for (const log of logs) await run.tryObject(log.id, () => followOldLog(run.services, log));
  }
}
