import { isRetryable, KEY_DETAILS, type KeyProblemCode } from './problems.js';
import type { Problem } from './verdict.js';

/** Why work did not run, or why its result was not kept. Tell it by `name` and `code`. */
export class IdempotencyError extends Error {
  override readonly name = 'IdempotencyError';
  /** Whether to call again with the same input. */
  readonly retryable: boolean;
  /** Set by `idempotent()`, for callers that answer over HTTP. */
  declare readonly status?: number;
  /** Absent when no stored operation is known. */
  readonly operationId: string | undefined;
  /** `unknown` if the key's work may have taken effect, so that a new key could repeat it. */
  readonly outcome: 'unknown' | undefined;

  constructor(
    readonly code: KeyProblemCode,
    { detail, operationId, outcomeIsUnknown, error }: Partial<Problem> = {},
  ) {
    super(detail ?? KEY_DETAILS[code], error === undefined ? undefined : { cause: error });
    this.retryable = isRetryable(code);
    this.operationId = operationId;
    this.outcome = outcomeIsUnknown ? 'unknown' : undefined;
  }
}

/**
 * A failure of the store that no retry mends, such as a missing table, a denied action or a write that can never
 * pass. It is thrown to the program, and never becomes `store_unavailable`.
 */
export class PermanentStoreError extends Error {
  override readonly name = 'PermanentStoreError';
}

// By name, because each of the package's entry points may bring its own copy of the class.
export const isPermanent = (error: unknown): boolean => error instanceof Error && error.name === 'PermanentStoreError';

/** Logs only the error's name and message: a driver's errors can carry items, and so stored responses. */
export function logError(message: string, operationId: string | undefined, error?: unknown): void {
  console.error(JSON.stringify({ message, operationId, error: error === undefined ? undefined : String(error) }));
}
