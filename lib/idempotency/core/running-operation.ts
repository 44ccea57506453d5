import type { Deadline } from '../../shared/deadline.js';
import type { Entry } from './checkpoints.js';
import { IdempotencyError, isPermanent } from './errors.js';
import { copyOf, fromJson, toJson } from './json-value.js';
import type { Lease } from './lease.js';
import type { Operation, WriteOptions } from './operation.js';
import type { Settings } from './protocol.js';
import { Steps } from './steps.js';
import { lastCall, RELEASE_RESERVE_MS } from './times.js';
import { type Problem, problem, type Saved } from './verdict.js';

export interface QueuedWrite<Result, Write> {
  readonly write: Write;
  readonly options: WriteOptions<Result> | undefined;
}

/** What a handler does through its `operation`, kept until the attempt ends. */
export class RunningOperation<Result, Write> {
  readonly operation: Operation<Result, Write>;
  writes: QueuedWrite<Result, Write>[] = [];
  hadNoEffect = false;
  /** False while the result is being committed, and afterwards. */
  isOpen = true;
  /** The library's own errors that the handler got. */
  problems: Map<unknown, Problem> | undefined;
  private steps: Steps | undefined;
  private unsettled: Set<Promise<unknown>> | undefined;
  private controller: AbortController | undefined;
  private abortReason: Error | undefined;
  private abortTimer: ReturnType<typeof setTimeout> | undefined;
  private saveTimer: ReturnType<typeof setTimeout> | undefined;
  private readonly stopKeepingAlive: (() => void) | undefined;

  constructor(
    private readonly settings: Settings<Write>,
    readonly lease: Lease<Write>,
    private readonly deadline: Deadline,
    tenant: string | undefined,
  ) {
    const { operationId, startedAtMs, attempt, mayHaveRun, format } = lease.record;
    const onLost = () => this.abort(problem('idempotency_key_in_use', lease.record));
    this.stopKeepingAlive = tenant === undefined ? undefined : lease.keepAlive(onLost);
    const running = this;
    this.operation = {
      operationId,
      startedAtMs,
      attempt,
      mayHaveRun,
      format,
      tenant,
      get signal() {
        return running.signal;
      },
      get checkpoints() {
        return lease.checkpoints.all;
      },
      write: (write, options) => this.write(write, options),
      step: (name, work, options) => this.start('step()', () => this.allSteps().step(name, work, options)),
      transaction: (name, work) => this.start('transaction()', () => this.allSteps().transaction(name, work)),
      checkpoint: (name, value) =>
        this.start('checkpoint()', () => {
          lease.checkpoints.set(name, fromJson(toJson(value)));
          return this.save();
        }),
      markNoEffect: () => {
        // A step knows nothing of what the handler did before it.
        if (!this.steps?.markNoEffect()) this.hadNoEffect = true;
      },
    };
  }

  /** Lets steps that the handler left running save their results, for as long as there is time, and takes no more. */
  async close(deadline: Deadline): Promise<void> {
    while (this.unsettled?.size && !deadline.passed) await deadline.race(Promise.allSettled(this.unsettled));
    this.isOpen = false;
    clearTimeout(this.saveTimer);
  }

  /** The handler has thrown, so its writes do not count, and its lease may end even if nothing releases it. */
  discard(): void {
    this.writes = [];
    this.stopKeepingAlive?.();
  }

  end(): void {
    this.isOpen = false;
    this.stopKeepingAlive?.();
    clearTimeout(this.abortTimer);
    clearTimeout(this.saveTimer);
  }

  abort(reason: Problem): void {
    this.abortReason ??= this.stop(reason);
    this.controller?.abort(this.abortReason);
  }

  // Made on demand, since few handlers use it.
  private get signal(): AbortSignal {
    if (this.controller) return this.controller.signal;
    this.controller = new AbortController();
    const { remainingMs } = this.deadline.minus(RELEASE_RESERVE_MS);
    if (this.abortReason) this.controller.abort(this.abortReason);
    else if (this.isOpen && Number.isFinite(remainingMs)) {
      const timedOut = problem('timed_out', this.lease.record);
      this.abortTimer = setTimeout(() => this.abort(timedOut), Math.max(0, remainingMs));
    }
    return this.controller.signal;
  }

  private write(write: Write, options: WriteOptions<Result> | undefined): void {
    if (!this.settings.store.transact) throw new TypeError('write(): this store cannot commit writes.');
    this.checkIsOpen('write()');
    if (this.steps?.isRunning) {
      throw new TypeError('write(): call it after the step. A retry skips a finished step, and would lose its write.');
    }
    this.writes.push({ write: copyOf(write), options });
  }

  /** Runs a step, a transaction or a checkpoint, which the end of the attempt then waits for. */
  private async start(caller: string, run: () => Promise<unknown>): Promise<never> {
    if (this.settings.writesOnly) throw new TypeError(`${caller} cannot go with option "writesOnly".`);
    this.checkIsOpen(caller);
    const result = run();
    this.unsettled ??= new Set();
    this.unsettled.add(result);
    return result.finally(() => this.unsettled?.delete(result)) as Promise<never>;
  }

  private allSteps(): Steps {
    if (this.abortReason) throw this.abortReason;
    this.hadNoEffect = false;
    this.steps ??= new Steps(this);
    return this.steps;
  }

  /** Rejects unless the checkpoints are saved. With `durable`, not even a store that may lose writes loses them. */
  async save({ durable = false } = {}): Promise<void> {
    this.checkIsOpen('checkpoint()');
    clearTimeout(this.saveTimer);
    await this.expectWritten(this.lease.checkpoint({ durable }, lastCall(this.deadline)));
  }

  /** Saves in a moment, unless another write comes first. If this fails, the next write carries the same. */
  saveSoon(): void {
    clearTimeout(this.saveTimer);
    this.saveTimer = setTimeout(() => Promise.allSettled([this.save()]), 0);
  }

  /** Saves the checkpoint that `work` returns, in the same transaction. An error of `work` passes through. */
  saveWith(work: (client: unknown) => Promise<Entry>): Promise<void> {
    if (!this.settings.store.transaction) throw new TypeError('transaction(): it needs the PostgreSQL store.');
    const ownErrors: unknown[] = [];
    const watched = (client: unknown) =>
      work(client).catch((error: unknown) => {
        ownErrors.push(error);
        throw error;
      });
    return this.expectWritten(this.lease.transaction(watched, lastCall(this.deadline)), ownErrors);
  }

  private async expectWritten(saving: Promise<Saved>, ownErrors: readonly unknown[] = []): Promise<void> {
    const { record } = this.lease;
    const saved = await saving.catch((error: unknown) => {
      if (isPermanent(error) || ownErrors.includes(error)) throw error;
      throw this.stop(problem('store_unavailable', record, { error }));
    });
    if (saved.kind === 'written') return;
    const reason = saved.kind === 'problem' ? saved : problem('idempotency_key_in_use', record);
    this.abort(reason);
    throw this.stop(reason);
  }

  /** The error for a problem. If the handler lets it pass, that problem is the response. */
  stop(found: Problem): Error {
    const error = new IdempotencyError(found.code, found);
    this.problems ??= new Map();
    this.problems.set(error, found);
    return error;
  }

  private checkIsOpen(caller: string): void {
    if (!this.isOpen) throw this.abortReason ?? new TypeError(`${caller}: the operation has already ended.`);
  }
}
