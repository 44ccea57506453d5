import type { Deadline } from '../../shared/deadline.js';
import type { Address, MoneyRecord } from '../domain/model.js';
import type { Kind } from '../domain/provider-objects.js';
import { type Provider, unknownToAccount } from '../providers/provider.js';
import type { Deployment } from '../store/deployment.js';
import type { PaymentsTable } from '../store/payments-table.js';
import type { References } from '../store/references.js';

/** What one invocation of the payment code works with. */
export interface Services {
  readonly deployment: Deployment;
  readonly table: PaymentsTable;
  readonly references: References;
  readonly deadline: Deadline;
  /** The same provider, with the same secret, for the whole invocation. */
  provider(): Promise<Provider>;
  /** An object at the provider has moved money although `first`, our payment or refund, was settled. */
  onDuplicate(first: Pick<MoneyRecord, 'id' | 'providerId'>, duplicateProviderId: string): void;
}

/** The part of the idempotency middleware's operation that the payment code uses. */
export interface Attempt {
  readonly operationId: string;
  readonly attempt: number;
  readonly startedAtMs: number;
  readonly mayHaveRun: boolean;
  readonly format: number;
  readonly checkpoints: Readonly<Record<string, unknown>>;
  checkpoint(name: string, value: unknown): Promise<void>;
  markNoEffect(): void;
}

/** One attempt at a keyed request. `address` is the payment's or the refund's that it makes or changes. */
export interface KeyedCall extends Services {
  readonly attempt: Attempt;
  readonly address: Address;
}

/**
 * Rejects if a later attempt has taken the key over. Call it between reading a state and moving money because of it:
 * that attempt may have read an earlier state, and stored a final "no".
 */
export const checkStillOwner = (attempt: Attempt): Promise<void> => attempt.checkpoint('isSending', true);

/** Whether an earlier release began the key's operation. */
export const isOldKey = ({ format }: Pick<Attempt, 'format'>): boolean => format < 3;

/** Keeps a moment back from a call to the provider, to save how it ended. */
export const sendDeadlineOf = ({ deadline }: Services): Deadline => deadline.minus(400);

/** An object that the provider must have, because we have seen it there. */
export async function fetchExisting<Read extends Kind>(services: Services, kind: Read, providerId: string) {
  const object = await (await services.provider()).get(kind, providerId, services.deadline);
  if (!object) throw unknownToAccount(providerId);
  return object;
}
