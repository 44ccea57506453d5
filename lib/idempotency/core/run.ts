import { randomUUID } from 'node:crypto';
import { Deadline } from '../../shared/deadline.js';
import { Attempt, type ResultRules } from './attempt.js';
import { isPermanent } from './errors.js';
import { Lease } from './lease.js';
import type { Protocol } from './protocol.js';
import type { Invocation, KeyedRequest } from './request.js';
import { WRITTEN } from './store.js';
import { type Problem, type Replay, reportOf, unavailable } from './verdict.js';

export type { Attempt, ResultRules };

/** Acquires the key. Only an `Attempt` may run the handler. Without a `request`, only its writes are made. */
export async function begin<Result, Write, Context>(
  protocol: Protocol<Write, Context>,
  request: KeyedRequest | undefined,
  { context, timer }: Invocation<Context>,
  rules: ResultRules<Result>,
): Promise<Attempt<Result, Write> | Replay | Problem> {
  const deadline = Deadline.of(timer);
  const lease = request ? new Lease(protocol, request, deadline) : unkeyedLease(protocol, deadline);
  const acquired = await lease.acquire().catch(async (error: unknown) => {
    if (isPermanent(error)) await protocol.report({ outcome: 'failed', tookOver: false, error }, context);
    return unavailable(error);
  });
  if (acquired.kind === 'written') {
    return new Attempt(lease, request?.tenant, rules, (report) => protocol.report(report, context));
  }
  await protocol.report(reportOf(acquired, 'rejected'), context);
  return acquired;
}

/** A request without a key runs under one that nobody else has, on a store that makes its writes and keeps no record. */
function unkeyedLease<Write>(protocol: Protocol<Write>, deadline: Deadline): Lease<Write> {
  const { get, transact, transaction } = protocol.store;
  const store: typeof protocol.store = {
    get,
    transact,
    put: async (_record, _expected, writes, limit) =>
      transact && writes.length > 0 ? transact(writes, limit) : WRITTEN,
    transaction: transaction && ((work, limit) => transaction((client) => work(client).then(() => undefined), limit)),
  };
  const request = { id: randomUUID(), tenant: '', subject: '', fingerprint: '' };
  return new Lease({ ...protocol, store, cache: undefined }, request, deadline);
}
