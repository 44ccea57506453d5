import type {
  KeyStatusJson,
  MovementJson,
  NewCaptureJson,
  NewPaymentJson,
  NewRefundJson,
  PageJson,
  PaymentJson,
  RefundJson,
} from '../api/contract/json-types.js';
import { badArgument, checkFields, checkOptions, paymentPath, toJson } from './arguments.js';
import {
  CALL_OPTIONS,
  type CallOptions,
  CLIENT_OPTIONS,
  type ClientOptions,
  KEYED_OPTIONS,
  type KeyedOptions,
  type Last,
  PAYMENT_LIST_OPTIONS,
  type PaymentFilter,
  REFUND_LIST_OPTIONS,
  type RefundFilter,
  SEND_OPTIONS,
  type SendOptions,
} from './options.js';
import { type Order, payOrder } from './pay-order.js';
import { DEFAULT_TIMEOUT_MS, type SendResult, send } from './send.js';

const PAGE_SIZE = 100;

/** Calls the payments API, and retries as its contract asks. */
export class PaymentsClient {
  // Private to the runtime, so that logging the client prints no credentials.
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    const { url = '', token, credentials } = checkOptions([options], CLIENT_OPTIONS);
    if (!/^https?:\/\/[^/?#][^?#]*$/i.test(url)) throw badArgument('"url" must be an http(s) URL with no query.');
    if (token && credentials) throw badArgument('give "token" or "credentials", not both.');
    this.#options = options;
  }

  /**
   * Resolves with the order's live payment, whether this call or an earlier one made it. It needs no key, and is always
   * safe to call again. Read `status`: only `succeeded` means paid. A decline rejects with a `PaymentsError`.
   */
  async payOrder(order: Order, ...options: Last<CallOptions>): Promise<PaymentJson> {
    const { signal, timeoutMs = this.#options.timeoutMs ?? DEFAULT_TIMEOUT_MS } = checkOptions(options, CALL_OPTIONS);
    if (!checkFields(order).reference) throw badArgument('payOrder needs a "reference": your id of the order.');
    // A copy, so that a caller who edits the order cannot change what a later round sends.
    return payOrder(this, JSON.parse(toJson(order) ?? ''), timeoutMs, signal);
  }

  /** A result does not mean paid: read `status`. A decline rejects with a `PaymentsError`. */
  async createPayment(payment: NewPaymentJson, ...options: Last<KeyedOptions>): Promise<PaymentJson> {
    return this.#post('/payments', payment, options);
  }

  /** Takes the money of an `authorized` payment: all of it, or `amount`. */
  async capturePayment(
    paymentId: string,
    capture: NewCaptureJson = {},
    ...options: Last<KeyedOptions>
  ): Promise<PaymentJson> {
    return this.#post(`${paymentPath(paymentId)}/capture`, capture, options);
  }

  /** Resolves only once the payment can never take money. It also takes the `paymentId` of an unknown outcome. */
  async cancelPayment(paymentId: string, ...options: Last<KeyedOptions>): Promise<PaymentJson> {
    return this.#post(`${paymentPath(paymentId)}/cancel`, {}, options);
  }

  /** Removes the payment's personal data for good. */
  async redactPayment(paymentId: string, ...options: Last<KeyedOptions>): Promise<PaymentJson> {
    return this.#post(`${paymentPath(paymentId)}/redact`, {}, options);
  }

  async getPayment(paymentId: string, ...options: Last<CallOptions>): Promise<PaymentJson> {
    return this.#get(paymentPath(paymentId), checkOptions(options, CALL_OPTIONS));
  }

  /** Newest first. Each page is fetched when the loop reaches it. */
  listPayments(...options: Last<PaymentFilter & CallOptions>): AsyncGenerator<PaymentJson> {
    return this.#list('/payments', checkOptions(options, PAYMENT_LIST_OPTIONS));
  }

  /** Refunds `amount`, or all that is left. With a `reference`, one return is refunded once under any number of keys. */
  async createRefund(
    paymentId: string,
    refund: NewRefundJson = {},
    ...options: Last<KeyedOptions>
  ): Promise<RefundJson> {
    return this.#post(`${paymentPath(paymentId)}/refunds`, refund, options);
  }

  listRefunds(paymentId: string, ...options: Last<CallOptions>): AsyncGenerator<RefundJson> {
    return this.#list(`${paymentPath(paymentId)}/refunds`, checkOptions(options, CALL_OPTIONS));
  }

  /** The refunds of all payments, newest first. */
  listAllRefunds(...options: Last<RefundFilter & CallOptions>): AsyncGenerator<RefundJson> {
    return this.#list('/refunds', checkOptions(options, REFUND_LIST_OPTIONS));
  }

  /** Each time that money moved, in no order. The dates choose by `at`. */
  listMovements(...options: Last<RefundFilter & CallOptions>): AsyncGenerator<MovementJson> {
    return this.#list('/movements', checkOptions(options, REFUND_LIST_OPTIONS));
  }

  /** What became of a key. Runs nothing. A 404 means unused or expired, so it does not prove that nothing was paid. */
  async inspectKey(idempotencyKey: string, ...options: Last<CallOptions>): Promise<KeyStatusJson> {
    return this.#get('/idempotency-key', { ...checkOptions(options, CALL_OPTIONS), idempotencyKey });
  }

  /** Any JSON route with the same retries, such as one of your own behind the middleware. */
  async send<Data>(method: string, path: string, ...options: Last<SendOptions>): Promise<SendResult<Data>> {
    return send(this.#options, method.toUpperCase(), path, checkOptions(options, SEND_OPTIONS));
  }

  async #get<Data>(path: string, options: KeyedOptions): Promise<Data> {
    return (await this.send<Data>('GET', path, options)).data;
  }

  async #post<Data>(path: string, fields: object, options: Last<KeyedOptions>): Promise<Data> {
    const body = checkFields(fields);
    return (await this.send<Data>('POST', path, { ...checkOptions(options, KEYED_OPTIONS), body })).data;
  }

  async *#list<Entry>(path: string, options: PaymentFilter & CallOptions): AsyncGenerator<Entry> {
    const { signal, timeoutMs, ...filter } = options;
    let cursor: string | undefined;
    do {
      const query = toQuery({ limit: PAGE_SIZE, ...filter, cursor });
      const page: PageJson<Entry> = await this.#get(`${path}?${query}`, { signal, timeoutMs });
      yield* page.data;
      cursor = page.nextCursor ?? undefined;
    } while (cursor);
  }
}

// Not `URLSearchParams`: it writes a space as `+`, which a signature checker may read as a plus sign.
function toQuery(parameters: Record<string, Date | string | number | undefined>): string {
  return Object.entries(parameters)
    .flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${encodeURIComponent(value instanceof Date ? value.toISOString() : value)}`,
    )
    .join('&');
}
