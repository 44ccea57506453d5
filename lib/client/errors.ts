import type { ProblemJson } from '../api/contract/json-types.js';
import { timeOfKeyMs } from '../shared/timed-key.js';

/** A final "no" to this request, or a read that got no response. Sending the same request again will not help. */
export class PaymentsError extends Error {
  override readonly name = 'PaymentsError';
  /** The API's stable code. Absent from the gateway's own errors. */
  readonly code: string | undefined;
  /** The payment that was declined, or the live payment that already holds the `reference`. */
  readonly paymentId: string | undefined;
  /** The live refund that already holds the `reference`. */
  readonly refundId: string | undefined;

  constructor(
    message: string,
    /** Absent if no response came. */
    readonly status: number | undefined,
    readonly problem: ProblemJson | undefined,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.code = problem?.code;
    this.paymentId = problem?.paymentId;
    this.refundId = problem?.refundId;
  }
}

/**
 * - `unfinished`: no final response came. The same call with the same key will get one.
 * - `key_expired`: the server may have forgotten the key, so it no longer runs it.
 * - `key_reused`: a different request with this key has no final response yet.
 * - `not_resumable`: the server failed, and will not run this key again.
 */
export type UnknownOutcomeReason = 'unfinished' | 'key_expired' | 'key_reused' | 'not_resumable';

/** Money may or may not have moved. This is never a "no", and never in itself a reason to use a new key. */
export class OutcomeUnknownError extends Error {
  override readonly name = 'OutcomeUnknownError';
  /** Whether the same call, with `idempotencyKey`, can still get a final result. */
  readonly retryable: boolean;
  /** The payment or the refund in question, if any response named it. */
  readonly paymentId: string | undefined;
  readonly refundId: string | undefined;

  constructor(
    readonly idempotencyKey: string,
    cause: unknown,
    readonly reason: UnknownOutcomeReason = 'unfinished',
    { paymentId, refundId }: Subject = {},
    // The key is left out of the message, which ends up in logs.
    message = explainUnknownOutcome({ idempotencyKey, cause, reason, paymentId, refundId }),
  ) {
    super(message, { cause });
    this.retryable = reason === 'unfinished';
    this.paymentId = paymentId;
    this.refundId = refundId;
  }
}

export type Subject = Pick<ProblemJson, 'paymentId' | 'refundId'>;

/** What happened and what is safe to do. `howToResume` is the one part that depends on who reads it. */
export function explainUnknownOutcome(
  { idempotencyKey, cause, reason, paymentId, refundId }: Omit<OutcomeUnknownError, 'name' | 'message' | 'retryable'>,
  howToResume = "Make the same call with this error's idempotencyKey",
): string {
  const id = refundId ?? paymentId;
  const unknown = `The outcome${id ? ` for ${id}` : ''} is unknown`;
  // A problem's detail has advice of its own, which would be said twice.
  const why = cause instanceof PaymentsError && cause.code ? `${cause.status} ${cause.code}` : describe(cause);
  switch (reason) {
    case 'unfinished': {
      // Only a key that carries its time is safe to resend after the server has forgotten it.
      const limit = timeOfKeyMs(idempotencyKey) ? '' : " before the server's keys expire (24 hours by default)";
      return `${unknown} (${why}). ${howToResume}${limit}, and never with a new key.`;
    }
    case 'key_expired':
      return `${unknown}: the key has expired, and an earlier request with it may have taken effect. Resending cannot tell you. Look for its result in the lists, by reference or by date, and use a new key only if it is not there. If the key is in fact new, check this machine's clock.`;
    case 'key_reused':
      return `${unknown}: a different request with this key may have taken effect. Resend that first request unchanged to get its result. Use a new key only if it failed, or once its payment is canceled.`;
    case 'not_resumable':
      return `${unknown} (${why}). Resending cannot tell you. Find out what the request did, and use a new key only if it did nothing.`;
  }
}

/** `fetch` says only "fetch failed", and keeps the reason in `cause`. */
export function describe(error: unknown): string {
  const { message, cause } = (error ?? {}) as { message?: string; cause?: { code?: string } };
  return [message ?? String(error), cause?.code].filter(Boolean).join(': ');
}
