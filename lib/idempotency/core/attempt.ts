import type { Deadline } from '../../shared/deadline.js';
import { isPermanent } from './errors.js';
import type { Lease } from './lease.js';
import type { Operation, OutcomeReport } from './operation.js';
import { NOT_STORED } from './record.js';
import type { RunningOperation } from './running-operation.js';
import { stepsOf } from './steps.js';
import { lastCall, RELEASE_RESERVE_MS, RESPONSE_RESERVE_MS } from './times.js';
import { type Fresh, type Problem, problem, type Replay, reportOf, type Verdict } from './verdict.js';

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

interface Parts<Result, Write> {
  readonly lease: Lease<Write>;
  readonly running: RunningOperation<Result, Write>;
  readonly rules: ResultRules<Result>;
  readonly deadline: Deadline;
  readonly isKeyed: boolean;
  report(report: OutcomeReport): Promise<void>;
}

/** One run of a handler under its key. It ends with one of `finish`, `fail`, `abandon` and `forget`. */
export class Attempt<Result, Write> {
  readonly kind = 'attempt';
  readonly operation: Operation<Result, Write>;
  private storeError: unknown;

  constructor(private readonly parts: Parts<Result, Write>) {
    this.operation = parts.running.operation;
  }

  /** Whether there is neither a key to settle nor a write to make. */
  get isIdle(): boolean {
    return !this.parts.isKeyed && this.parts.running.writes.length === 0;
  }

  /** For a handler that threw: forgets its writes, and renews its lease no more. */
  discard(): void {
    this.parts.running.discard();
  }

  /** Commits the result with the handler's writes, or releases the key. Rethrows what the handler's callbacks throw. */
  async finish(result: Result): Promise<Verdict<Result>> {
    let verdict: Verdict<Result>;
    try {
      verdict = await this.settle(result, 0);
    } catch (error) {
      const failed = await this.fail(error);
      if (failed.kind === 'rethrow') throw error;
      return failed;
    }
    return this.end(verdict);
  }

  /** Releases the key of a handler that threw, and so is over. A verdict says more than the error, and replaces it. */
  async fail(error: unknown): Promise<Replay | Problem | { readonly kind: 'rethrow' }> {
    const { running, isKeyed } = this.parts;
    const verdict = (await this.release()) ?? running.problems?.get(error);
    if (verdict) return this.end(verdict);
    await this.report(
      isPermanent(error) ? { outcome: 'failed', error } : { outcome: isKeyed ? 'released' : 'unkeyed' },
    );
    return { kind: 'rethrow' };
  }

  /** Drops the writes. The handler may still be running, so the key is left to its lease, unless it said `markNoEffect`. */
  async abandon(): Promise<Problem> {
    const { lease, running } = this.parts;
    const timedOut = problem('timed_out', lease.record);
    running.abort(timedOut);
    if (running.hadNoEffect) await this.release();
    return this.end(timedOut);
  }

  /** For a request that reached no handler. A key that nothing has run under is then as if unused. */
  async forget(): Promise<void> {
    await this.release({ reachedNoHandler: true });
    await this.report({ outcome: this.parts.isKeyed ? 'released' : 'unkeyed' });
  }

  private async settle(result: Result, round: number): Promise<Verdict<Result>> {
    const { lease, running, rules, deadline } = this.parts;
    await running.close(deadline.minus(RELEASE_RESERVE_MS));
    const ending = rules.endingOf(result);
    const queued = running.writes.splice(0);
    if (ending !== 'store' && (ending !== 'succeeded' || queued.length === 0)) {
      return (await this.release()) ?? this.fresh('released', result);
    }

    const { response, error } = ending === 'store' ? this.serialize(result) : { response: NOT_STORED };
    const committed =
      error === undefined
        ? this.fresh('new', result, response)
        : problem('idempotency_result_not_stored', { ...lease.record, state: 'completed' }, { error });
    const writes = queued.map(({ write }) => write);
    const saved = await lease.commit(response, writes, lastCall(deadline)).catch((storeError: unknown) => {
      if (isPermanent(storeError)) throw storeError;
      this.storeError = storeError;
      return problem('store_unavailable', lease.record, { error: storeError });
    });
    if (saved.kind === 'written') return committed;

    if (saved.kind === 'conditionFailed') {
      const decideAgain = queued[saved.index]?.options?.ifConditionFails;
      // Rivals that keep changing one item stop meeting each other.
      if (decideAgain && round > 0) await Promise.allSettled([deadline.backOff(round - 1)]);
      if (!decideAgain || round === MAX_ROUNDS || deadline.minus(RESPONSE_RESERVE_MS).passed) {
        return (await this.release()) ?? problem('write_conflict', lease.record);
      }
      running.isOpen = true;
      return this.settle(await decideAgain(saved.item), round + 1);
    }
    const isInDoubt = saved.kind === 'problem' && saved.code === 'store_unavailable';
    if (!isInDoubt || deadline.minus(RESPONSE_RESERVE_MS).passed) return saved;
    // The release finds out whether the commit landed although its reply was lost.
    const found = await this.release();
    return found?.kind === 'replay' && found.response === response ? committed : (found ?? saved);
  }

  private serialize(result: Result): { response: string; error?: unknown } {
    try {
      return { response: this.parts.isKeyed ? this.parts.rules.serialize(result) : NOT_STORED };
    } catch (error) {
      return { response: NOT_STORED, error };
    }
  }

  /** Gives a verdict only if the key turns out to be settled or taken. After a failed release the lease ends by itself. */
  private async release({ reachedNoHandler = false } = {}): Promise<Replay | Problem | undefined> {
    const { lease, running, deadline } = this.parts;
    await running.close(deadline.minus(RELEASE_RESERVE_MS));
    const state = running.hadNoEffect || reachedNoHandler ? 'refused' : 'interrupted';
    // A finished step has had an effect, even where the state is `refused`.
    const mayHaveRun = lease.record.mayHaveRun || state === 'interrupted' || stepsOf(lease.checkpoints).size > 0;
    const isUnused = reachedNoHandler && !mayHaveRun && lease.record.attempt === 1;
    try {
      const saved = await lease.release({ state, mayHaveRun, ...(isUnused && { lifeMs: 0 }) }, lastCall(deadline));
      return saved.kind === 'written' ? undefined : saved;
    } catch (error) {
      this.storeError ??= error;
      return undefined;
    }
  }

  private fresh(outcome: Fresh<Result>['outcome'], result: Result, stored = NOT_STORED): Fresh<Result> {
    const { operationId } = this.operation;
    const response = stored === NOT_STORED ? undefined : stored;
    return { kind: 'result', outcome: this.parts.isKeyed ? outcome : 'unkeyed', operationId, result, response };
  }

  private async end<Ended extends Verdict<Result>>(verdict: Ended): Promise<Ended> {
    await this.report(reportOf(verdict, 'failed'));
    return verdict;
  }

  private report(ending: Omit<OutcomeReport, 'tookOver'>): Promise<void> {
    const { lease, running, report } = this.parts;
    running.end();
    const { operationId, attempt } = lease.record;
    return report({ operationId, ...ending, tookOver: attempt > 1, error: ending.error || this.storeError });
  }
}
