import { isPermanent } from './errors.js';
import type { Lease } from './lease.js';
import type { OutcomeReport } from './operation.js';
import { NOT_STORED } from './record.js';
import { RunningOperation } from './running-operation.js';
import { RESPONSE_RESERVE_MS } from './times.js';
import { type Problem, problem, type Replay, reportOf, unavailable, type Verdict } from './verdict.js';

/** How an adapter's results bear on their key. */
export interface ResultRules<Result> {
  /**
   * - `store`: the response is committed with the writes.
   * - `succeeded`: it is not to be stored. If there are writes, they are committed and the key never runs again.
   * - `interrupted`: the writes are dropped, and a retry runs.
   */
  endingOf(result: Result): 'store' | 'succeeded' | 'interrupted';
  /** If it throws, the work has still succeeded: its writes are committed and the key never runs again. */
  serialize(result: Result): string;
}

// How often `ifConditionFails` may decide again. Without a Lambda deadline, nothing else would end it.
const MAX_ROUNDS = 100;

/** One run of a handler under its key. It ends with one of `finish`, `fail`, `abandon` and `forget`. */
export class Attempt<Result, Write> extends RunningOperation<Result, Write> {
  readonly kind = 'attempt';
  private storeError: unknown;

  constructor(
    lease: Lease<Write>,
    tenant: string | undefined,
    private readonly rules: ResultRules<Result>,
    private readonly onEnd: (report: OutcomeReport) => Promise<void>,
  ) {
    super(lease, tenant);
  }

  /** Whether there is neither a key to settle nor a write to make. */
  get isIdle(): boolean {
    return !this.isKeyed && this.writes.length === 0;
  }

  /** Commits the result with the handler's writes, or releases the key. Rethrows what the handler throws. */
  async finish(result: Result | Promise<Result>): Promise<Verdict<Result>> {
    let verdict: Verdict<Result>;
    try {
      verdict = await this.settle(await result, 0);
    } catch (error) {
      return (await this.fail(error)) ?? Promise.reject(error);
    }
    await this.end(reportOf(verdict));
    return verdict;
  }

  /** Releases the key of a handler that threw, and so is over. A verdict says more than the error, and replaces it. */
  async fail(error: unknown): Promise<Replay | Problem | undefined> {
    const verdict = (await this.release()) ?? this.problems?.get(error);
    if (verdict) await this.end(reportOf(verdict));
    else await this.end(isPermanent(error) ? { outcome: 'failed', error } : { outcome: 'released' });
    return verdict;
  }

  /** Drops the writes. The handler may still be running, so the key is left to its lease, unless it said `markNoEffect`. */
  async abandon(): Promise<Problem> {
    const timedOut = problem('timed_out', this.lease.record);
    this.abort(timedOut);
    if (this.hadNoEffect) await this.release();
    await this.end(reportOf(timedOut));
    return timedOut;
  }

  /** For a request that reached no handler. A key that nothing has run under is then as if unused. */
  async forget(): Promise<void> {
    await this.release({ reachedNoHandler: true });
    await this.end({ outcome: 'released' });
  }

  private get isKeyed(): boolean {
    return this.operation.tenant !== undefined;
  }

  private async settle(result: Result, round: number): Promise<Verdict<Result>> {
    const { lease } = this;
    const { operationId } = this.operation;
    const failed = await this.close();
    const ending = this.rules.endingOf(result);
    // A response that was sent from inside a transaction counts on its commit.
    if (failed && ending !== 'interrupted') {
      throw new TypeError(`transaction(): ${JSON.stringify(failed)} failed after the response. Respond after it.`);
    }
    const queued = this.writes.splice(0);
    if (ending === 'interrupted' || (ending === 'succeeded' && queued.length === 0)) {
      return (await this.release()) ?? { kind: 'result', outcome: 'released', operationId, result };
    }

    let response: string | undefined;
    let committed: Verdict<Result>;
    try {
      if (ending === 'store' && this.isKeyed) response = this.rules.serialize(result);
      committed = { kind: 'result', outcome: 'new', operationId, result, response };
    } catch (error) {
      committed = problem('idempotency_result_not_stored', { ...lease.record, state: 'completed' }, { error });
    }
    const writes = queued.map(({ write }) => write);
    const saved = await lease.commit(response ?? NOT_STORED, writes).catch((error: unknown) => {
      this.storeError = error;
      return unavailable(error, lease.record);
    });
    if (saved.kind === 'written') return committed;

    const timeLeft = lease.invocation.minus(RESPONSE_RESERVE_MS);
    if (saved.kind === 'conditionFailed') {
      const decideAgain = queued[saved.index]?.ifConditionFails;
      // Rivals that keep changing one item stop meeting each other.
      if (decideAgain && round > 0) await Promise.allSettled([timeLeft.backOff(round - 1)]);
      if (!decideAgain || round === MAX_ROUNDS || timeLeft.passed) {
        return (await this.release()) ?? problem('write_conflict', lease.record);
      }
      lease.isOpen = true;
      return this.settle(await decideAgain(saved.item), round + 1);
    }
    const isInDoubt = saved.kind === 'problem' && saved.code === 'store_unavailable';
    if (!isInDoubt || timeLeft.passed) return saved;
    // The release finds out whether the commit landed although its reply was lost.
    const found = await this.release();
    return found?.kind === 'replay' && found.response === response ? committed : (found ?? saved);
  }

  /** Gives a verdict only if the key turns out to be settled or taken. After a failed release the lease ends by itself. */
  private async release({ reachedNoHandler = false } = {}): Promise<Replay | Problem | undefined> {
    const { record, checkpoints } = this.lease;
    await this.close();
    const state = this.hadNoEffect || reachedNoHandler ? 'refused' : 'interrupted';
    // A finished step has had an effect, even where the state is `refused`.
    const mayHaveRun = record.mayHaveRun || state === 'interrupted' || Object.keys(checkpoints.steps).length > 0;
    const isUnused = reachedNoHandler && !mayHaveRun && record.attempt === 1;
    try {
      const saved = await this.lease.save({ state, mayHaveRun, ...(isUnused && { lifeMs: 0 }) });
      return saved.kind === 'written' ? undefined : saved;
    } catch (error) {
      this.storeError ??= error;
      return undefined;
    }
  }

  private end(ending: Omit<OutcomeReport, 'tookOver'>): Promise<void> {
    this.stop();
    const { operationId, attempt } = this.lease.record;
    const outcome = this.isKeyed || ending.outcome === 'failed' ? ending.outcome : 'unkeyed';
    const error = ending.error || this.storeError;
    return this.onEnd({ operationId, ...ending, outcome, tookOver: attempt > 1, error });
  }
}
