import {
  cancelPayment,
  carryOut,
  decideNotMade,
  labelledAddress,
  type MoneyRecord,
  type Services,
  syncFromProvider,
} from '../../payments/index.js';
import { UserError } from '../../shared/user-error.js';

// Each of these rejects with a `ProviderError` while the provider cannot say.

/** Makes sure that the payment can never take money, by the same steps as the API's cancel. */
export async function cancel(services: Services, payment: MoneyRecord): Promise<MoneyRecord> {
  const { result } = await carryOut(services, await cancelPayment(services, payment));
  if (result.kind === 'recorded') return result.record;
  throw new UserError(result.kind === 'rejected' ? result.rejection.detail : `${payment.id} has been deleted.`);
}

/** Ends what the provider cannot explain: as this object of the provider's, or as not made if none is given. */
export async function decide(services: Services, record: MoneyRecord, providerId?: string): Promise<MoneyRecord> {
  const { table, provider, deadline } = services;
  const { id, kind, status } = record;
  if (status !== 'unresolved') throw new UserError(`There is nothing to decide: ${id} is ${status}.`);
  if (kind === 'payment' && !record.oldSend) {
    throw new UserError(`${id} needs no decision, because the provider can say what it did: use ops cancel.`);
  }
  if (providerId === undefined) return decideNotMade(services, record);

  const object = await (await provider()).get(kind, providerId, deadline);
  if (!object || labelledAddress(object)?.id !== id) {
    throw new UserError(`The provider has no ${kind} ${providerId} with ${id} in its metadata. Nothing was changed.`);
  }
  await syncFromProvider(services, kind, providerId);
  return (await table.get(record, deadline)) ?? record;
}
