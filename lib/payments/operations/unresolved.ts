import { ALL_TIME } from '../../shared/date-range.js';
import { changeOf } from '../domain/changes.js';
import { DECIDED_NOT_MADE } from '../domain/checks.js';
import type { MoneyRecord } from '../domain/model.js';
import { isProviderError } from '../providers/provider.js';
import { toRecord } from '../store/items.js';
import { unsettledQueueOf } from '../store/payments-table.js';
import { findOldIntent } from './earlier-releases.js';
import { carryOut } from './plan.js';
import { save } from './record-payment.js';
import { planNotMade, recordRefundsOf, refundIn } from './record-refund.js';
import { fetchExisting, type Services } from './services.js';
import { settleNow } from './settle-payment.js';

/** The `unresolved` payments and refunds of all tenants. */
export async function* listUnresolved({ table, deployment, deadline }: Services): AsyncGenerator<MoneyRecord> {
  const shards = await deployment.highestShards(deadline);
  for (let shard = 0; shard < shards; shard++) {
    for await (const items of table.due(unsettledQueueOf(shard), ALL_TIME.toMs, deadline)) {
      yield* items.map(toRecord).filter(({ status }) => status === 'unresolved');
    }
  }
}

/**
 * An operator's word that the provider will never make a refund, or a payment that an earlier release sent. The
 * provider is asked once more, and what it shows wins. Gives the record as it then is.
 */
export async function decideNotMade(services: Services, record: MoneyRecord): Promise<MoneyRecord> {
  if (record.kind === 'refund') {
    const known = await recordRefundsOf(services, record);
    // Another account's list would be empty too.
    if (record.send) await fetchExisting(services, 'payment', record.send.paymentProviderId);
    const { result } = await carryOut(services, planNotMade(services, known, record, DECIDED_NOT_MADE));
    return refundIn(result, record) ?? record;
  }
  if (record.status !== 'unresolved' || !record.oldSend) return settleNow(services, record);
  const decided = await findOldIntent(services, record, record.oldSend).catch((error) => {
    if (!isProviderError(error) || error.reason !== 'indeterminate') throw error;
    return save(services, changeOf(record, { oldSend: undefined, ending: 'canceled' }));
  });
  return decideNotMade(services, decided);
}
