import { KEY_HEADER, toKeyHeader } from '../shared/key-header.js';
import { newIdempotencyKey } from '../shared/timed-key.js';
import { toJson } from './arguments.js';
import { authorize, type UnsignedRequest } from './authorization.js';
import { describe, OutcomeUnknownError, PaymentsError, type Subject, type UnknownOutcomeReason } from './errors.js';
import type { ClientOptions, SendOptions } from './options.js';
import { type AttemptResult, readResponse } from './response.js';
import { pause, withTimeout } from './timers.js';

export interface SendResult<Data> {
  readonly status: number;
  readonly data: Data;
  /** Whether it is the stored response to an earlier send. */
  readonly replayed: boolean;
  readonly idempotencyKey: string | undefined;
}

const READ_METHODS = new Set(['GET', 'HEAD', 'OPTIONS']);
export const DEFAULT_TIMEOUT_MS = 60_000;
const DEFAULT_ATTEMPT_TIMEOUT_MS = 35_000;
const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5000;

/** Sends one request under one key until it has a final response, its time is up, or its signal aborts. */
export async function send<Data>(
  client: ClientOptions,
  method: string,
  path: string,
  options: SendOptions,
): Promise<SendResult<Data>> {
  const { signal, isNewKey = options.idempotencyKey === undefined } = options;
  const isWrite = !READ_METHODS.has(method);
  const idempotencyKey = options.idempotencyKey ?? (isWrite ? newIdempotencyKey() : undefined);
  // Made once, so that a caller who edits the body cannot change what a retry sends.
  const request = toRequest(method, client.url.replace(/\/+$/, '') + path, idempotencyKey, toJson(options.body));
  const endsAtMs = Date.now() + (options.timeoutMs ?? client.timeoutMs ?? DEFAULT_TIMEOUT_MS);
  let subject: Subject = {};

  function giveUp(cause: unknown, reason: UnknownOutcomeReason): unknown {
    if (isWrite && idempotencyKey) return new OutcomeUnknownError(idempotencyKey, cause, reason, subject);
    if (signal?.aborted || cause instanceof PaymentsError) return cause;
    return new PaymentsError(`No response came (${describe(cause)}).`, undefined, undefined, { cause });
  }

  for (let retries = 0; ; retries++) {
    const result = await attempt<Data>(client, request, endsAtMs, signal);
    if (
      result.kind !== 'success' &&
      result.error instanceof PaymentsError &&
      (result.error.paymentId ?? result.error.refundId)
    )
      subject = result.error;

    switch (result.kind) {
      case 'success':
        return { status: result.status, data: result.data, replayed: result.replayed, idempotencyKey };
      case 'rejected':
        throw result.error;
      case 'blocked': {
        const mayHaveArrivedBefore = retries > 0 || (isWrite && !isNewKey);
        throw mayHaveArrivedBefore ? giveUp(result.error, 'unfinished') : result.error;
      }
      case 'unknown':
        throw giveUp(result.error, result.reason);
      case 'transient': {
        const backoffMs = Math.random() * Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** retries);
        const pauseMs = result.retryAfterMs + backoffMs;
        if (Date.now() + pauseMs >= endsAtMs) throw giveUp(result.error, 'unfinished');
        // If the signal aborts meanwhile, the next attempt is blocked by it.
        await pause(pauseMs, signal);
        break;
      }
      default:
        return result satisfies never;
    }
  }
}

function toRequest(method: string, url: string, key: string | undefined, body: string | undefined): UnsignedRequest {
  const headers = {
    ...(body !== undefined && { 'Content-Type': 'application/json' }),
    ...(key !== undefined && { [KEY_HEADER]: toKeyHeader(key) }),
  };
  return { method, url: new URL(url), headers, body };
}

async function attempt<Data>(
  client: ClientOptions,
  request: UnsignedRequest,
  endsAtMs: number,
  callSignal: AbortSignal | undefined,
): Promise<AttemptResult<Data>> {
  const { attemptTimeoutMs = DEFAULT_ATTEMPT_TIMEOUT_MS, fetch: fetchOnce = fetch } = client;
  const timeLeftMs = () => Math.max(1, Math.min(attemptTimeoutMs, endsAtMs - Date.now()));
  const { method, url, body } = request;

  let headers: Headers;
  try {
    headers = await withTimeout(timeLeftMs(), callSignal, () => authorize(request, client));
  } catch (error) {
    return { kind: 'blocked', error };
  }
  try {
    return await withTimeout(timeLeftMs(), callSignal, async (signal) =>
      readResponse<Data>(await fetchOnce(url, { method, headers, body, redirect: 'manual', signal })),
    );
  } catch (error) {
    return { kind: 'transient', error, retryAfterMs: 0 };
  }
}
