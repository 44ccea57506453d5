import { book } from './stripe-balance.js';

const counts = (refund) => refund.status !== 'failed' && refund.status !== 'canceled';
const AUTHENTICATION_FAILURE = { code: 'payment_intent_authentication_failure', message: 'It failed.' };

/** The objects of one Stripe account, which tests are judged by, and the ways they change without any request of ours. */
export class StripeLedger {
  intents = [];
  refunds = [];
  disputes = [];
  balanceTransactions = [];
  /** Each time that money moved, before fees: `{ type, amount, currency, atMs, intentId, objectId }`. */
  movements = [];
  byId = new Map();
  customers = new Set(['cus_1']);
  confirmationTokens = new Map();
  /** A small value makes lists of many pages out of few objects. */
  largestPage = 100;
  onChange = () => {};
  /** Each object's place in the lists: its second, then the order of creation. */
  #places = new WeakMap();
  #placed = 0;
  #lastNumbers = {};

  constructor({ now, livemode, name }) {
    Object.assign(this, { now, livemode, name });
  }

  get charges() {
    return this.intents.filter((intent) => intent.status === 'succeeded');
  }

  refundedOf(intentId) {
    const refunds = this.byId.get(intentId).refunds.filter(counts);
    return refunds.reduce((sum, refund) => sum + refund.amount, 0);
  }

  /** What moved from `fromMs` up to, but not including, `toMs`. */
  movedBetween(fromMs, toMs) {
    return this.movements.filter(({ atMs }) => atMs >= fromMs && atMs < toMs);
  }

  newId(prefix) {
    this.#lastNumbers[prefix] = (this.#lastNumbers[prefix] ?? 0) + 1;
    return `${prefix}_${this.name}${String(this.#lastNumbers[prefix]).padStart(24, '0')}`;
  }

  /** Also how a test makes another system's payment. */
  addIntent(fields, atMs = this.now()) {
    const id = this.newId('pi');
    const { amount = 1000, status = 'succeeded' } = fields;
    const intent = {
      id,
      object: 'payment_intent',
      amount,
      status,
      currency: 'usd',
      capture_method: 'automatic_async',
      amount_received: status === 'succeeded' ? amount : 0,
      amount_capturable: status === 'requires_capture' ? amount : 0,
      metadata: {},
      latest_charge: null,
      ...fields,
      livemode: this.livemode,
      client_secret: `${id}_secret_s3cr3t`,
    };
    // These are for tests, and in no response. `confirms` has the status that each confirm found.
    Object.defineProperties(intent, { refunds: { value: [] }, disputes: { value: [] }, confirms: { value: [] } });
    return this.#add(intent, atMs, [this.intents]);
  }

  /** Also how a test refunds from the dashboard. */
  addRefund(intent, fields, atMs = this.now()) {
    const own = { id: this.newId('re'), object: 'refund', payment_intent: intent.id, currency: intent.currency };
    const defaults = { status: 'succeeded', metadata: {}, charge: intent.latest_charge, balance_transaction: null };
    return this.#add({ ...defaults, ...fields, ...own }, atMs, [this.refunds, intent.refunds]);
  }

  /** A chargeback. Close it with `setStatus(id, 'won')` or `'lost'`. */
  addDispute(intent, fields = {}, atMs = this.now()) {
    const { id, currency, livemode, amount_received: amount, latest_charge: charge } = intent;
    const defaults = { status: 'needs_response', reason: 'fraudulent', amount, metadata: {}, balance_transactions: [] };
    const own = { id: this.newId('du'), object: 'dispute', payment_intent: id, charge, currency, livemode };
    return this.#add({ ...defaults, ...fields, ...own }, atMs, [this.disputes, intent.disputes]);
  }

  /** Also how a test adds a payout or a fee, which belongs to no payment. */
  addBalanceTransaction(fields, atMs = this.now()) {
    const transaction = { id: this.newId('txn'), object: 'balance_transaction', exchange_rate: null, ...fields };
    this.#place(transaction, atMs, [this.balanceTransactions]);
    this.byId.set(transaction.id, transaction);
    return transaction;
  }

  /** What Stripe.js gives a checkout page. It can be used once. */
  addConfirmationToken(paymentMethod = 'pm_card_visa') {
    const id = this.newId('ctoken');
    this.confirmationTokens.set(id, paymentMethod);
    return id;
  }

  /** Makes it as if an intent had been created `ageMs` earlier. */
  backdate(intent, ageMs) {
    this.intents.splice(this.intents.indexOf(intent), 1);
    this.#place(intent, intent.created * 1000 - ageMs, [this.intents]);
  }

  #add(object, atMs, lists) {
    this.#place(object, atMs, lists);
    this.byId.set(object.id, object);
    book(this, object, atMs);
    this.onChange(object);
    return object;
  }

  #place(object, atMs, lists) {
    object.created = Math.floor(atMs / 1000);
    const place = { second: object.created, order: ++this.#placed };
    this.#places.set(object, place);
    for (const list of lists) list.splice(this.#countBefore(list, place), 0, object);
  }

  #countBefore(list, { second, order }) {
    let [low, high] = [0, list.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      const other = this.#places.get(list[middle]);
      if ((other.second - second || other.order - order) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** One page of a list, newest first. `from` and `to` are seconds, both included. */
  page(list, { from, to, after, limit: askedLimit, matches = () => true }) {
    const limit = Math.min(askedLimit, this.largestPage);
    const end = this.#countBefore(list, { second: to, order: Infinity });
    const start = this.#countBefore(list, { second: from, order: -1 });
    const data = [];
    let index = after ? Math.min(end, this.#countBefore(list, this.#places.get(after))) : end;
    while (--index >= start && data.length <= limit) {
      const object = list[index];
      // A test can hide an object from lists by changing its `created`.
      if (object.created >= from && matches(object)) data.push(object);
    }
    return { object: 'list', data: data.slice(0, limit), has_more: data.length > limit };
  }

  /** What happens at Stripe without us: a bank's decision, a refund that bounces, the end of a dispute. */
  setStatus(id, status, fields = {}) {
    const object = this.byId.get(id);
    object.status = status;
    if (object.object === 'payment_intent') {
      object.next_action = status === 'requires_action' ? { type: 'use_stripe_sdk' } : null;
      object.last_payment_error = status === 'requires_payment_method' ? AUTHENTICATION_FAILURE : null;
      object.amount_received = status === 'succeeded' ? object.amount : 0;
      object.amount_capturable = status === 'requires_capture' ? object.amount : 0;
    } else if (status === 'failed') {
      object.failure_reason = 'expired_or_canceled_card';
    }
    book(this, Object.assign(object, fields), this.now());
    this.onChange(object);
    return object;
  }

  /** The shopper ends 3-D Secure or a redirect, or tries another card with the client secret. Too late, it does nothing. */
  finishAction(id, result = 'pass') {
    const intent = this.byId.get(id);
    if (intent.status !== 'requires_action' && intent.status !== 'requires_payment_method') return intent;
    const passed = intent.capture_method === 'manual' ? 'requires_capture' : 'succeeded';
    return this.setStatus(id, result === 'pass' ? passed : 'requires_payment_method');
  }

  /** Also how a test captures from the dashboard. What is not captured is released. */
  capture(id, amount = this.byId.get(id).amount, fields = {}) {
    return this.setStatus(id, 'succeeded', { amount_received: amount, ...fields });
  }

  /** Also how a test cancels from the dashboard. It clears `last_payment_error`. */
  cancel(id, reason = null) {
    return this.setStatus(id, 'canceled', { cancellation_reason: reason, canceled_at: Math.floor(this.now() / 1000) });
  }

  /** What Stripe does to an authorization that is not captured within seven days. */
  expireAuthorization(id) {
    return this.cancel(id, 'expired');
  }
}
