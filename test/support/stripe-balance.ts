const CHARGED = { succeeded: 'succeeded', requires_capture: 'succeeded', processing: 'pending' };
const TRANSACTION_TYPES = {
  capture: { type: 'charge', reporting_category: 'charge' },
  refund: { type: 'refund', reporting_category: 'refund' },
  refund_reversal: { type: 'refund_failure', reporting_category: 'refund_failure' },
  dispute: { type: 'adjustment', reporting_category: 'dispute' },
  dispute_reversal: { type: 'adjustment', reporting_category: 'dispute_reversal' },
};

/** Makes the charge and the balance transactions that an object's new state calls for. */
export function book(ledger, object, atMs) {
  function move(type, amount, source = object) {
    const { currency } = object;
    const fee = type === 'capture' ? Math.round(amount * 0.029) + 30 : 0;
    const fields = { ...TRANSACTION_TYPES[type], amount, fee, net: amount - fee, currency, source: source.id };
    const transaction = ledger.addBalanceTransaction(fields, atMs);
    const ids = { intentId: object.payment_intent ?? object.id, objectId: object.id };
    ledger.movements.push({ type, amount, currency, atMs: transaction.created * 1000, ...ids });
    return transaction;
  }

  Object.defineProperty(object, 'changedAtMs', { value: atMs, configurable: true });
  const { status, amount } = object;
  if (object.object === 'payment_intent') {
    const charge = chargeOf(ledger, object, atMs);
    if (status !== 'succeeded' || charge.balance_transaction) return;
    Object.assign(charge, { captured: true, amount_captured: object.amount_received });
    charge.balance_transaction = move('capture', object.amount_received, charge).id;
  } else if (object.object === 'refund') {
    object.balance_transaction ??= move('refund', -amount).id;
    if (status === 'failed' || status === 'canceled')
      object.failure_balance_transaction ??= move('refund_reversal', amount).id;
  } else if (!status.startsWith('warning_') && status !== 'prevented') {
    // An inquiry moves nothing. A dispute takes the money when it opens, so losing it moves nothing more.
    const transactions = object.balance_transactions;
    transactions[0] ??= move('dispute', -amount);
    if (status === 'won') transactions[1] ??= move('dispute_reversal', amount);
  }
}

/** Each try at the bank is a charge, a declined one too. */
function chargeOf(ledger, intent, atMs) {
  const status = intent.last_payment_error?.type === 'card_error' ? 'failed' : CHARGED[intent.status];
  let charge = ledger.byId.get(intent.latest_charge);
  if (status && (!charge || charge.status === 'failed')) {
    const { id: payment_intent, amount, currency, livemode, metadata } = intent;
    const unpaid = { captured: false, amount_captured: 0, balance_transaction: null };
    const own = { id: ledger.newId('ch'), object: 'charge', created: Math.floor(atMs / 1000) };
    charge = { ...own, payment_intent, amount, currency, livemode, metadata, ...unpaid };
    ledger.byId.set(charge.id, charge);
    intent.latest_charge = charge.id;
  }
  if (charge) charge.status = status ?? (charge.status === 'pending' ? 'failed' : charge.status);
  return charge;
}
