import type Stripe from 'stripe';
import type { Rejection } from '../../domain/provider-objects.js';
import { ProviderError, type SendResult } from '../provider.js';
import { declineOf, type PaymentFailure } from './stripe-objects.js';

/** What we read of the SDK's errors. Any other error has none of these members. */
export interface StripeFailure extends PaymentFailure {
  readonly name?: string;
  readonly rawType?: string;
  readonly statusCode?: number;
  readonly param?: string;
  readonly requestId?: string;
  readonly headers?: Record<string, string>;
  readonly payment_intent?: Stripe.PaymentIntent;
  readonly raw?: { readonly message?: string };
  /** A connection's error, as our HTTP client gave it. */
  readonly detail?: { readonly cause?: { readonly code?: string } };
}

export const toFailure = (error: unknown): StripeFailure => (error instanceof Object ? error : {});

// The connection was never made, so no byte of the request left.
const NOT_SENT_CODES = new Set(['ENOTSENT', 'ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN']);
export const wasNotSent = ({ detail }: StripeFailure): boolean => NOT_SENT_CODES.has(detail?.cause?.code ?? '');

const OUR_FIELD: Record<string, string> = {
  payment_method: 'paymentMethod',
  payment_intent: 'payment',
  amount_to_capture: 'amount',
  capture_method: 'captureMethod',
  confirmation_token: 'confirmationToken',
  off_session: 'offSession',
  setup_future_usage: 'setupFutureUsage',
  return_url: 'returnUrl',
  receipt_email: 'receiptEmail',
  statement_descriptor_suffix: 'statementDescriptorSuffix',
};

/** A call sends twice after a broken connection. `hasLostSend` means that the first of those may have arrived. */
export function toFailedSend(failure: StripeFailure, hasLostSend: boolean): SendResult<never> {
  const { statusCode = 0, headers } = failure;
  const isReplay = headers?.['idempotent-replayed'] === 'true';
  const failed = (ran: 'no' | 'earlier' | 'maybe') =>
    ({ kind: 'failed', error: toProviderError(failure), ran: hasLostSend ? 'maybe' : ran }) as const;
  const spent = (ran: 'earlier' | 'maybe') =>
    ({ ...failed(ran), error: new ProviderError('indeterminate', summaryOf(failure)), isKeySpent: true }) as const;

  // A 424 says that something which Stripe depends on failed, so the request may have run in part.
  if (statusCode === 500 || statusCode === 424 || (statusCode > 500 && isReplay)) {
    return spent(isReplay ? 'earlier' : 'maybe');
  }
  if (statusCode === 409) return failed('earlier');
  if (failure.rawType === 'idempotency_error') return spent('earlier');
  // This 429 is not the rate limiter's. The request had begun, and may have done a part of its work.
  if (failure.code === 'lock_timeout') return failed('maybe');
  const isRateLimit = failure.type === 'StripeRateLimitError';
  if (isRateLimit || statusCode === 401 || statusCode === 403 || wasNotSent(failure)) return failed('no');
  if (![400, 402, 404].includes(statusCode)) return failed('maybe');
  // Stripe validates before it looks at the key, so a fresh 400 says nothing of an earlier send.
  const covers = isReplay ? 'key' : hasLostSend ? 'send' : 'call';
  return { kind: 'rejected', rejection: toRejection(failure), covers };
}

function toRejection(failure: StripeFailure): Rejection {
  const { code: providerCode, requestId: providerRequestId, param, statusCode } = failure;
  const message = failure.raw?.message ?? 'The provider refused the request.';
  const origin = { providerCode, providerRequestId };
  if (statusCode === 402) {
    return { code: 'payment_declined', detail: message, declineCode: declineOf(failure).code, ...origin };
  }
  return { code: 'invalid_request', detail: param ? `${OUR_FIELD[param] ?? param}: ${message}` : message, ...origin };
}

export function toProviderError(failure: StripeFailure): ProviderError {
  const isRefused = failure.statusCode === 401 || failure.statusCode === 403;
  return new ProviderError(isRefused ? 'credentials' : 'unavailable', summaryOf(failure));
}

const summaryOf = ({ name, type = name, statusCode, code, requestId, detail }: StripeFailure): string =>
  ['Stripe:', type, statusCode, code ?? detail?.cause?.code, requestId].filter(Boolean).join(' ');
