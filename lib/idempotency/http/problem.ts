import { isRetryable, KEY_DETAILS, type KeyProblemCode } from '../core/problems.js';
import type { Reply } from './response.js';

export interface ProblemKind {
  readonly status: number;
  readonly title: string;
  /** Whether to send the same request with the same key again. */
  readonly retryable: boolean;
  readonly detail: string;
}

const kindOf = (code: KeyProblemCode, status: number, title: string): ProblemKind => ({
  retryable: isRetryable(code),
  detail: KEY_DETAILS[code],
  status,
  title,
});

/** The core's problems, as HTTP gives them. */
export const HTTP_PROBLEMS: Readonly<Record<KeyProblemCode, ProblemKind>> = {
  idempotency_key_missing: kindOf('idempotency_key_missing', 400, 'Idempotency key missing'),
  idempotency_key_invalid: kindOf('idempotency_key_invalid', 400, 'Idempotency key invalid'),
  idempotency_key_in_use: kindOf('idempotency_key_in_use', 409, 'Idempotency key in use'),
  idempotency_key_reused: kindOf('idempotency_key_reused', 422, 'Idempotency key reused'),
  idempotency_key_expired: kindOf('idempotency_key_expired', 412, 'Idempotency key expired'),
  write_conflict: kindOf('write_conflict', 409, 'Write conflict'),
  idempotency_outcome_unknown: kindOf('idempotency_outcome_unknown', 500, 'Manual check needed'),
  idempotency_result_not_stored: kindOf('idempotency_result_not_stored', 500, 'Done, but the result was not stored'),
  idempotency_tenant_unknown: kindOf('idempotency_tenant_unknown', 500, 'Tenant unknown'),
  store_unavailable: kindOf('store_unavailable', 503, 'Store unavailable'),
  timed_out: kindOf('timed_out', 503, 'Timed out'),
};

const TOO_LARGE = { status: 413, title: 'Request too large', retryable: false, detail: 'The body is too large.' };

export interface ProblemFacts {
  readonly code: KeyProblemCode | 'request_too_large';
  /** Absent, as `subject` is, when no stored operation is known. */
  readonly operationId?: string | undefined;
  /** What the key was first used for, such as `POST /payments`. */
  readonly subject?: string | undefined;
  /** Whether the key's operation may have had an effect that no final response tells of. */
  readonly outcomeIsUnknown: boolean;
}

export type HttpProblem = Partial<ProblemFacts> & { readonly code: ProblemFacts['code']; readonly detail?: string };

// The same service meets this too, if its address and its function's name both change. So it must not advise a new key.
export const USED_WITH_OTHER_SERVICE = {
  outcomeIsUnknown: true,
  detail:
    'This idempotency key was first used with another service or address that shares this key store, and that request ' +
    'may have taken effect. Resend the request there. The server option `name` keeps two services apart.',
};

export interface HttpResponse {
  statusCode: number;
  headers: Record<string, string>;
  body: string;
}

/** An RFC 9457 response. `members` may replace `detail`, and add others. */
export function problemResponse(code: string, kind: ProblemKind, members: { detail?: string } = {}): HttpResponse {
  const { status, title, retryable } = kind;
  const { detail = kind.detail, ...extensions } = members;
  const type = `urn:idempotent-payments:problem:${code}`;
  return {
    statusCode: status,
    headers: { 'Content-Type': 'application/problem+json', ...(retryable && { 'Retry-After': '1' }) },
    body: JSON.stringify({ type, title, status, detail, code, retryable, ...extensions }),
  };
}

export function problemReply(problem: HttpProblem, membersOf?: (facts: ProblemFacts) => object | undefined): Reply {
  const { code, detail, operationId, subject, outcomeIsUnknown = false } = problem;
  const kind = code === 'request_too_large' ? TOO_LARGE : HTTP_PROBLEMS[code];
  const added = membersOf?.({ code, operationId, subject, outcomeIsUnknown });
  const members = { detail, ...(outcomeIsUnknown && { outcome: 'unknown' }), ...added };
  const { headers, ...response } = problemResponse(code, kind, members);
  return { kind: 'reply', response: { ...response, isBase64Encoded: false }, addedHeaders: headers };
}
