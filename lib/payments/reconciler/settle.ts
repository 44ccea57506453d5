import { forEachAtMost } from '../../shared/for-each-at-most.js';
import { changeOf } from '../domain/changes.js';
import { isUnsettled, type MoneyRecord } from '../domain/model.js';
import { tryWrites } from '../operations/plan.js';
import { recordRefundsOf, refundIn } from '../operations/record-refund.js';
import { settleIfAbandoned } from '../operations/settle-payment.js';
import { unsettledPages } from '../operations/unresolved.js';
import { isProviderError } from '../providers/provider.js';
import type { Run } from './run.js';

const RECORDS_AT_ONCE = 8;

/** Settles the records that their callers have left. It neither confirms a payment nor sends a refund. */
export async function settleDue(run: Run): Promise<void> {
  const { services } = run;
  for await (const records of unsettledPages(services, run.startedAtMs)) {
    await forEachAtMost(RECORDS_AT_ONCE, records, async (record) => {
      let latest = record;
      await run.tryObject(record.id, async () => {
        latest = await settleOne(run, record);
        return isUnsettled(latest) ? 'unchanged' : 'changed';
      });
      // This sets the next check. If the record has changed, the write fails, and that change has set it.
      if (isUnsettled(latest)) await tryWrites(services, services.table.writesOf(changeOf(latest, {})));
    });
  }
}

async function settleOne({ services, report }: Run, record: MoneyRecord): Promise<MoneyRecord> {
  if (record.kind === 'refund') {
    const latest = refundIn(await recordRefundsOf(services, record), record) ?? record;
    if (latest.status === 'unresolved') report.stuck++;
    return latest;
  }
  return settleIfAbandoned(services, record).catch((error) => {
    if (!isProviderError(error) || error.reason !== 'indeterminate') throw error;
    report.stuck++;
    return record;
  });
}
