import { Deadline } from '../../shared/deadline.js';
import { Attempt, type ResultRules } from './attempt.js';
import { isPermanent } from './errors.js';
import { Lease } from './lease.js';
import type { Operation, OutcomeReport } from './operation.js';
import type { Protocol } from './protocol.js';
import type { Invocation, KeyedRequest } from './request.js';
import { RunningOperation } from './running-operation.js';
import { unkeyedRequest } from './unkeyed.js';
import { type Problem, problem, type Replay, reportOf, type Verdict } from './verdict.js';

export type { Attempt, ResultRules };

/** The protocol: acquire the key, do the work, and commit or release. Without a `request`, only writes are made. */
export async function run<Result, Write, Context>(
  protocol: Protocol<Write, Context>,
  request: KeyedRequest | undefined,
  invocation: Invocation<Context>,
  rules: ResultRules<Result>,
  work: (operation: Operation<Result, Write>) => Result | Promise<Result>,
): Promise<Verdict<Result>> {
  const attempt = await begin(protocol, request, invocation, rules);
  if (attempt.kind !== 'attempt') return attempt;
  let result: Result;
  try {
    result = await work(attempt.operation);
  } catch (error) {
    const verdict = await attempt.fail(error);
    if (verdict.kind === 'rethrow') throw error;
    return verdict;
  }
  return attempt.finish(result);
}

/** The first half of `run`, for adapters that do not call the handler themselves. Only an `Attempt` may run it. */
export async function begin<Result, Write, Context>(
  protocol: Protocol<Write, Context>,
  request: KeyedRequest | undefined,
  { context, timer }: Invocation<Context>,
  rules: ResultRules<Result>,
): Promise<Attempt<Result, Write> | Replay | Problem> {
  const deadline = Deadline.of(timer);
  const lease = new Lease(request ? protocol : protocol.unkeyed, request ?? unkeyedRequest(), deadline);
  const acquired = await lease.acquire().catch(async (error: unknown) => {
    if (!isPermanent(error)) return problem('store_unavailable', undefined, { error });
    await protocol.report({ outcome: 'failed', tookOver: false, error }, context);
    throw error;
  });
  if (acquired.kind === 'written') {
    const running = new RunningOperation<Result, Write>(protocol, lease, deadline, request?.tenant);
    const report = (outcome: OutcomeReport) => protocol.report(outcome, context);
    return new Attempt({ lease, running, rules, deadline, report, isKeyed: request !== undefined });
  }
  await protocol.report(reportOf(acquired, 'rejected'), context);
  return acquired;
}
