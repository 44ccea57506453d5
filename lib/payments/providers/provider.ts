import type { Deadline } from '../../shared/deadline.js';
import { digest } from '../../shared/digest.js';
import type { Metadata } from '../domain/model.js';
import type { PaymentOrder } from '../domain/order.js';
import type { Kind, ProviderObjects, ProviderPayment, ProviderRefund, Rejection } from '../domain/provider-objects.js';
import type { MovementPage, MovementQuery } from '../movements/provider-movements.js';

/** How far our clock may be from the provider's. SigV4 refuses a Lambda that is further than this from AWS's. */
export const CLOCK_SKEW_MS = 5 * 60_000;
/** Stripe remembers an idempotency key for at least 24 hours. The last one is left for clocks that disagree. */
export const RESEND_WINDOW_MS = 23 * 3600_000;

export interface CaptureOrder {
  readonly amount: number;
  /** Is added to the intent's. */
  readonly metadata: Metadata;
}

export interface RefundOrder {
  readonly paymentProviderId: string;
  /** Left out to refund what is left, which only the provider can judge. */
  readonly amount?: number;
  readonly reason?: string;
  readonly metadata: Metadata;
}

export type SendResult<Made> =
  | { readonly kind: 'done'; readonly object: Made }
  /** `covers` is what the "no" speaks for: every send under the key, all sends of this call, or only the last one. */
  | {
      readonly kind: 'rejected';
      readonly rejection: Rejection;
      readonly covers: 'key' | 'call' | 'send';
      readonly object?: Made;
    }
  /** `earlier` means that the provider knew the key from another send. A spent key can only give a failure again. */
  | {
      readonly kind: 'failed';
      readonly error: ProviderError;
      readonly ran: 'no' | 'earlier' | 'maybe';
      readonly isKeySpent?: boolean;
    };

type IntentResult = Promise<SendResult<ProviderPayment>>;

export interface ListQuery<Listed extends Kind> {
  readonly kind: Listed;
  readonly fromMs?: number;
  readonly toMs?: number;
  /** Lists the refunds or disputes of one payment. */
  readonly paymentProviderId?: string;
  /** The previous page's `next`. */
  readonly after?: string;
}

export interface ProviderPage<Listed extends Kind> {
  readonly objects: readonly ProviderObjects[Listed][];
  readonly next: string | undefined;
}

/**
 * The reads reject with a `ProviderError` when they get no usable response. Each write runs at most once per `key`, for
 * as long as the provider remembers that key.
 */
export interface Provider {
  /** Names the secret in use, without revealing it. */
  readonly credential: string;
  get<Read extends Kind>(kind: Read, id: string, deadline: Deadline): Promise<ProviderObjects[Read] | undefined>;
  /** Newest first, with no lag behind the writes. */
  list<Listed extends Kind>(query: ListQuery<Listed>, deadline: Deadline): Promise<ProviderPage<Listed>>;
  listMovements(query: MovementQuery, deadline: Deadline): Promise<MovementPage>;
  /** Makes an intent that has no payment method. */
  create(order: PaymentOrder, key: string, deadline: Deadline): IntentResult;
  confirm(providerId: string, order: PaymentOrder, key: string, deadline: Deadline): IntentResult;
  capture(providerId: string, order: CaptureOrder, key: string, deadline: Deadline): IntentResult;
  cancel(providerId: string, key: string, deadline: Deadline): IntentResult;
  refund(order: RefundOrder, key: string, deadline: Deadline): Promise<SendResult<ProviderRefund>>;
  /** The very request of earlier releases. It is only for the keys that they left unfinished. */
  createAndConfirm(order: PaymentOrder, key: string, deadline: Deadline): IntentResult;
}

/** Gives the deployment's provider, whose code and secret may still have to be loaded. */
export interface ProviderSource {
  connect(deadline: Deadline): Promise<Provider>;
  /** Says that the provider refused the secret, so that the next `connect` reads it again. */
  invalidate(): void;
}

export const credentialOf = (secretKey: string): string => digest(`credential\n${secretKey}`).slice(0, 12);

/** Its message is safe to log: it never holds the provider's own error, which can carry a client secret. */
export class ProviderError extends Error {
  override readonly name = 'ProviderError';

  constructor(
    /** `indeterminate` means that the provider responds but cannot say what happened. */
    readonly reason: 'unavailable' | 'credentials' | 'indeterminate',
    message: string,
    /** Given if the error concerns this one object, so that work on others can go on. */
    readonly providerId?: string,
  ) {
    super(message);
  }
}

// By name, because providers can be loaded as bundles of their own.
export const isProviderError = (error: unknown): error is ProviderError =>
  error instanceof Error && error.name === 'ProviderError';

/** We have seen the object at the provider, so an account that does not know it is the wrong one. */
export const unknownToAccount = (providerId: string): ProviderError =>
  new ProviderError('credentials', `The secret key is of an account that does not know ${providerId}.`, providerId);

/** For long jobs: waits out a 429 or a short outage of the provider, for about 15 seconds. */
export async function patiently<Result>(deadline: Deadline, work: () => Promise<Result>): Promise<Result> {
  for (let round = 0; ; round++) {
    try {
      return await work();
    } catch (error) {
      if (round === 6 || !isProviderError(error) || error.reason !== 'unavailable') throw error;
      await deadline.sleep((0.5 + Math.random()) * 250 * 2 ** round);
    }
  }
}

/** Every object of a list. Each page is fetched when the loop reaches it. */
export async function* listAll<Listed extends Kind>(provider: Provider, query: ListQuery<Listed>, deadline: Deadline) {
  let { after } = query;
  do {
    const page = await provider.list({ ...query, after }, deadline);
    yield* page.objects;
    after = page.next;
  } while (after);
}
