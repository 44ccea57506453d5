import { forEachAtMost } from '../../shared/for-each-at-most.js';
import { changeOf } from '../domain/changes.js';
import { isOpenDispute } from '../domain/checks.js';
import type { MoneyRecord, Payment } from '../domain/model.js';
import { carryOut, tryWrites } from '../operations/plan.js';
import { planDispute, type Recorded, Recorder } from '../operations/record.js';
import { refresh } from '../operations/record-payment.js';
import { fetchExisting, type Services } from '../operations/services.js';
import { toRecord } from '../store/items.js';
import { type Parked, park, toParked, unpark } from '../store/parked.js';
import type { Run } from './run.js';

// Few, so that the reconciler leaves the provider's rate limit to payments.
const CHECKS_AT_ONCE = 2;

/** Asks the provider again about the records that can still change, and about the objects that were set aside. */
export async function checkDue(run: Run, shard: number): Promise<void> {
  const { table, deployment, deadline } = run.services;
  // Records written under more shards than there are now wait in queues that would otherwise have no reader.
  const queues = await deployment.highestShards(deadline);
  let dueAtMs: number | undefined;
  try {
    for (let queue = shard; queue < queues; queue += table.shards) {
      for await (const items of table.due(queue, run.startedAtMs, deadline)) {
        dueAtMs = items.find(({ kind }) => kind !== 'parked')?.checkAtMs;
        await forEachAtMost(CHECKS_AT_ONCE, items, (item) =>
          item.kind === 'parked' ? retry(run, toParked(item)) : check(run, toRecord(item)),
        );
      }
    }
  } catch (error) {
    if (dueAtMs) run.noteLag(Date.now() - dueAtMs);
    throw error;
  }
}

async function retry(run: Run, parked: Parked): Promise<void> {
  const { services } = run;
  const { objectKind, providerId } = parked;
  const isRecorded = await run.tryObject(providerId, async () =>
    new Recorder(services).record(await fetchExisting(services, objectKind, providerId)),
  );
  await (isRecorded ? unpark : park)(services.table, parked, services.deadline);
}

async function check(run: Run, record: MoneyRecord): Promise<void> {
  const isChecked = await run.tryObject(record.providerId ?? record.id, () => bringUpToDate(run.services, record));
  const postponed = changeOf(record, {});
  // A record leaves the index only after a check that the provider responded to.
  if (!isChecked && postponed.record.checkAtMs === undefined) return;
  // If the record has changed, this write fails, and that change set the next check.
  await tryWrites(run.services, run.services.table.writesOf(postponed));
}

async function bringUpToDate(services: Services, record: MoneyRecord): Promise<Recorded> {
  if (!record.providerId) return 'unchanged';
  switch (record.kind) {
    case 'refund':
      return new Recorder(services).recordRefundAt(record, await fetchExisting(services, 'refund', record.providerId));
    case 'payment':
      return (await withDisputesChecked(services, await refresh(services, record))).version > record.version
        ? 'changed'
        : 'unchanged';
  }
}

async function withDisputesChecked(services: Services, payment: Payment): Promise<Payment> {
  let latest = payment;
  for (const { id } of payment.disputes.filter(isOpenDispute)) {
    const plan = await planDispute(services, payment, await fetchExisting(services, 'dispute', id));
    latest = (await carryOut(services, plan)).result ?? latest;
  }
  return latest;
}
