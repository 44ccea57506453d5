import { type KeyedOptions, PaymentsClient, PaymentsError } from 'idempotent-payments/client';

const payments = new PaymentsClient({ url: process.env.PAYMENTS_URL ?? 'http://127.0.0.1:3000', token: 'my-shop' });

/** The Pay button. It is safe after a double click, a reload, a second tab or another card. */
export function checkout(order: { id: string; totalCents: number }, paymentMethod: string) {
  return payments.payOrder({
    reference: order.id,
    amount: order.totalCents,
    currency: 'usd',
    paymentMethod,
    captureMethod: 'manual',
    returnUrl: `https://shop.example/orders/${encodeURIComponent(order.id)}/thanks`,
  });
}

/** The thank-you page asks the API, because anyone can edit the `redirect_status` in its URL. */
export async function isReadyToShip(paymentId: string) {
  return (await payments.getPayment(paymentId)).status === 'authorized';
}

/** Takes the price of what is shipped, and releases the rest. Ship only after this has resolved. */
export function capture(paymentId: string, shippedCents: number, savedKey: string) {
  return payments.capturePayment(paymentId, { amount: shippedCents }, { idempotencyKey: savedKey });
}

/** Resolves with the id of the return's one refund, however often it is called. */
export async function refund(paymentId: string, returnId: string, cents: number, options?: KeyedOptions) {
  try {
    return (await payments.createRefund(paymentId, { reference: returnId, amount: cents }, options)).id;
  } catch (error) {
    if (error instanceof PaymentsError && error.code === 'reference_in_use') return error.refundId;
    throw error;
  }
}
