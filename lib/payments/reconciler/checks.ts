import type { Item } from '../../shared/database.js';
import { forEachAtMost } from '../../shared/for-each-at-most.js';
import { changeOf } from '../domain/changes.js';
import { hasOpenSend, isOpenDispute } from '../domain/checks.js';
import { isUnsettled, type MoneyRecord, type Payment, type Refund } from '../domain/model.js';
import { carryOut, tryWrites } from '../operations/plan.js';
import { recordObject, syncFromProvider } from '../operations/record.js';
import { refresh, reread } from '../operations/record-payment.js';
import { planRefund, recordRefundsOf, refundIn, rereadRefunded } from '../operations/record-refund.js';
import { fetchExisting, type Services } from '../operations/services.js';
import { settleIfAbandoned } from '../operations/settle-payment.js';
import { isProviderError } from '../providers/provider.js';
import { toRecord } from '../store/items.js';
import type { Run } from './run.js';

/** Asks the provider about each record that is due in a queue, `atOnce` at a time. */
export async function checkDue(run: Run, queue: number | string, atOnce: number): Promise<void> {
  const { table, deadline } = run.services;
  for await (const items of table.due(queue, run.startedAtMs, deadline)) {
    const checkItem = (item: Item) => (item.kind === 'parked' ? unpark(run, item) : check(run, toRecord(item)));
    await forEachAtMost(atOnce, items, checkItem).catch((error) => {
      run.noteLag(Date.now() - (items[0]?.checkAtMs ?? Date.now()));
      throw error;
    });
  }
}

async function check(run: Run, record: MoneyRecord): Promise<void> {
  const { services } = run;
  let latest = record;
  const isChecked = await run.tryObject(record.providerId ?? record.id, async () => {
    latest = await (record.kind === 'payment' ? checkPayment(services, record) : checkRefund(services, record));
    // The provider has responded, and has not said what became of it.
    if (isUnsettled(record) && latest.revision === record.revision) run.report.stuck++;
    return latest.version > record.version ? 'changed' : 'unchanged';
  });
  // Any change has set the next check. Without one, a record leaves its queue only if the provider responded.
  const postponed = changeOf(record, {});
  if (latest.revision === record.revision && (isChecked || postponed.record.checkAtMs !== undefined)) {
    await tryWrites(services, services.table.writesOf(postponed));
  }
}

async function checkPayment(services: Services, payment: Payment): Promise<Payment> {
  if (isUnsettled(payment)) {
    return settleIfAbandoned(services, payment).catch((error) => {
      if (isProviderError(error) && error.reason === 'indeterminate') return payment;
      throw error;
    });
  }
  for (const { id } of payment.disputes.filter(isOpenDispute)) {
    await recordObject(services, await fetchExisting(services, 'dispute', id));
  }
  return payment.disputes.length > 0 ? reread(services, payment) : refresh(services, payment);
}

async function checkRefund(services: Services, refund: Refund): Promise<Refund> {
  const seen =
    !hasOpenSend(refund) && refund.providerId && (await fetchExisting(services, 'refund', refund.providerId));
  const known = seen
    ? (await carryOut(services, await planRefund(services, await rereadRefunded(services, refund), seen))).result
    : await recordRefundsOf(services, refund);
  return refundIn(known, refund) ?? refund;
}

/** Earlier releases set an object aside if its labels were damaged. */
async function unpark(run: Run, { pk, sk, objectKind }: Item): Promise<void> {
  const { services } = run;
  const providerId = sk.replace('parked#', '');
  const isRecorded = await run.tryObject(providerId, () => syncFromProvider(services, objectKind, providerId));
  if (isRecorded) await tryWrites(services, [services.table.put({ pk, sk })]);
}
