import { isFinal } from '../domain/model.js';
import type { Notice } from '../providers/notice.js';
import { type Recorded, recordObject, syncFromProvider } from './record.js';
import { refresh } from './record-payment.js';
import { recordRefundsOf } from './record-refund.js';
import type { Services } from './services.js';

/** Does what a provider's event calls for. It reads nothing from the provider for an object that is final here. */
export async function followNotice(services: Services, notice: Notice): Promise<Recorded> {
  switch (notice.kind) {
    case 'snapshot':
      return recordObject(services, notice.object);
    case 'thin':
      return followThinNotice(services, notice);
    case 'refunded': {
      const payment = await recordOf(services, notice.paymentProviderId);
      if (!payment) return 'foreign';
      return (await recordRefundsOf(services, payment)).payment.revision > payment.revision ? 'changed' : 'unchanged';
    }
  }
}

async function followThinNotice(services: Services, notice: Notice & { kind: 'thin' }): Promise<Recorded> {
  const { objectKind, providerId, requestKey = '', isSuccess } = notice;
  const record = objectKind === 'dispute' ? undefined : await recordOf(services, providerId);
  if (record && isFinal(record) && !isSuccess) return 'unchanged';
  if (record?.kind === 'payment') return (await refresh(services, record)) === record ? 'unchanged' : 'changed';
  // Our intents are recorded before they are confirmed. The index may trail, but then the request's key names our
  // payment.
  if (objectKind === 'payment' && !/^pay_[0-9a-f]{32}/.test(requestKey)) return 'foreign';
  return syncFromProvider(services, objectKind, providerId);
}

async function recordOf({ table, deadline }: Services, providerId: string) {
  const address = await table.findByProviderId(providerId, deadline);
  return address && table.get(address, deadline);
}
