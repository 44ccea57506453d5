import type { Timer } from '../../shared/deadline.js';
import type { RecordContent } from './record.js';

/** A request or message as the protocol sees it. */
export interface KeyedRequest {
  /** From `keyId`. */
  readonly id: string;
  readonly tenant: string;
  readonly subject: string;
  readonly fingerprint: string;
  /** Whether a stored fingerprint that differs from this one, such as an earlier format's, is of this request too. */
  readonly matches?: (stored: Pick<RecordContent, 'fingerprint' | 'format'>) => boolean;
  /** From `timeOfKeyMs`. */
  readonly keyTimeMs?: number | undefined;
  readonly execution?: DurableExecution | undefined;
}

/** A durable execution holds its key between invocations, and each later one resumes it. */
export interface DurableExecution {
  readonly id: string;
  readonly invocationId: string;
}

/** How the owner tokens of an execution's invocation begin. */
export const ownerPrefixOf = ({ id, invocationId }: DurableExecution): string => `${id}:${invocationId}:`;

/** Where the request runs. */
export interface Invocation<Context> {
  /** Passed to `onOutcome`. */
  readonly context: Context | undefined;
  /** Lambda's context. Without it, the lease renews itself. */
  readonly timer?: Timer | undefined;
}
