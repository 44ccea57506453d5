import type { Write } from '../../shared/database.js';
import type { MoneyRecord } from '../domain/model.js';
import type { Rejection } from '../domain/provider-objects.js';
import type { Services } from './services.js';

/** A result that is true once `writes` are made together. With no writes, it is true already. */
export interface Planned<Result> {
  readonly result: Result;
  readonly writes: readonly Write[];
}

export interface Plan<Result> extends Planned<Result> {
  /** Plans again from what the table holds now, after one of the writes has found it changed. */
  again(): Promise<Plan<Result>>;
}

/** How a keyed request ends. */
export type Outcome<Entry extends MoneyRecord> =
  /** A payment that failed comes with the provider's own rejection, if this attempt was given it. */
  | { readonly kind: 'recorded'; readonly record: Entry; readonly rejection?: Rejection }
  | { readonly kind: 'rejected'; readonly rejection: Rejection }
  | { readonly kind: 'referenceInUse'; readonly paymentId: string; readonly refundId?: string }
  | { readonly kind: 'notFound' };

export function withoutWrites<const Result>(result: Result): Plan<Result> {
  const plan: Plan<Result> = { result, writes: [], again: async () => plan };
  return plan;
}

export const rejected = (rejection: Rejection) => withoutWrites({ kind: 'rejected', rejection });
export const recorded = <Entry extends MoneyRecord>(record: Entry) => withoutWrites({ kind: 'recorded', record });

/** Makes a plan's writes, for callers that have no key to commit them with. Returns the plan that held. */
export async function carryOut<Result>(services: Services, first: Plan<Result>): Promise<Plan<Result>> {
  for (let plan = first, round = 0; ; plan = await plan.again(), round++) {
    if (await tryWrites(services, plan.writes)) return plan;
    await services.deadline.backOff(round);
  }
}

/** Whether the writes were made. If not, something has changed since it was read. */
export async function tryWrites({ table, deadline }: Services, writes: readonly Write[]): Promise<boolean> {
  return writes.length === 0 || !(await table.database.write(writes, deadline));
}
