import { followOldLog } from '../operations/earlier-releases.js';
import type { Services } from '../operations/services.js';
import { unsettledQueueOf } from '../store/payments-table.js';
import { checkDue } from './checks.js';
import { type OnObjectFailure, type Report, Run } from './run.js';
import { scanAll, scanOldPayments } from './scans.js';

// Few, so that the reconciler leaves the provider's rate limit to payments.
const CHECKS_AT_ONCE = 2;
const SETTLED_AT_ONCE = 8;
/** A run starts every minute. Two at once would be correct, but would read everything twice. */
const LONGEST_SETTLE_MS = 55_000;

/**
 * Records whatever the provider did for this deployment and our table does not show. It never moves money.
 * Each shard's checks are an invocation of their own, so that no one process limits how many there can be.
 */
export function reconcile(services: Services, shard: number, onObjectFailure: OnObjectFailure): Promise<Report> {
  const run = new Run(services, onObjectFailure);
  async function checkQueues(): Promise<void> {
    const queues = await countQueues(services);
    for (let queue = shard; queue < queues; queue += services.table.shards) await checkDue(run, queue, CHECKS_AT_ONCE);
  }
  async function scanLists(): Promise<void> {
    // First, because a refund or a dispute is ours only if its payment has a record.
    await run.all([scanOldPayments(run), followOldLogs(run)]);
    await run.all([scanAll(run, 'refund'), scanAll(run, 'dispute')]);
  }
  return run.all(shard === 0 ? [checkQueues(), scanLists()] : [checkQueues()]);
}

/** Settles the payments and refunds that their callers have left. It neither confirms a payment nor sends a refund. */
export function settle(services: Services, onObjectFailure: OnObjectFailure): Promise<Report> {
  const run = new Run({ ...services, deadline: services.deadline.within(LONGEST_SETTLE_MS) }, onObjectFailure);
  async function settleQueues(): Promise<void> {
    const queues = await countQueues(services);
    for (let queue = 0; queue < queues; queue++) await checkDue(run, unsettledQueueOf(queue), SETTLED_AT_ONCE);
  }
  return run.all([settleQueues()]);
}

/** Records written under more shards than there are now wait in queues that would otherwise have no reader. */
async function countQueues({ deployment, deadline }: Services): Promise<number> {
  await deployment.remember(deadline);
  return deployment.highestShards(deadline);
}

async function followOldLogs(run: Run): Promise<void> {
  const { table, deadline } = run.services;
  for await (const logs of table.due('sends', Date.now(), deadline)) {
    for (const log of logs) await run.tryObject(log.id, () => followOldLog(run.services, log));
  }
}
