import type { Address, Payment } from '../domain/model.js';
import { isProviderError, type ProviderError } from '../providers/provider.js';
import { refresh } from './record-payment.js';
import type { Services } from './services.js';

/** The payment. If it was waiting for its shopper, who may just have come back, the provider is asked first. */
export async function readPayment(
  services: Services,
  address: Address,
  onProviderError: (error: ProviderError) => void,
): Promise<Payment | undefined> {
  const payment = await services.table.getPayment(address, services.deadline);
  const waitsForShopper =
    payment?.status === 'requires_action' || (payment?.status === 'failed' && payment.confirmable);
  if (!payment || !waitsForShopper) return payment;
  try {
    return await refresh(services, payment);
  } catch (error) {
    if (!isProviderError(error)) throw error;
    // The record is true as of its last change, so a read need not fail with the provider.
    onProviderError(error);
    return payment;
  }
}
