import { IdempotencyError } from './errors.js';
import { copyOf } from './json-value.js';
import type { Lease } from './lease.js';
import type { Operation, WriteOptions } from './operation.js';
import { Steps } from './steps.js';
import { type Problem, problem } from './verdict.js';

// `operation.signal` aborts this long before the invocation ends, so that the key can still be released.
const RELEASE_RESERVE_MS = 250;

/** What a handler does through its `operation`, kept until the attempt ends. */
export class RunningOperation<Result, Write> {
  readonly operation: Operation<Result, Write>;
  hadNoEffect = false;
  refusesInstances = false;
  abortReason: Error | undefined;
  protected writes: (WriteOptions<Result> & { readonly write: Write })[] = [];
  /** The library's own errors that the handler got. */
  protected problems: Map<unknown, Problem> | undefined;
  private steps: Steps | undefined;
  private controller: AbortController | undefined;
  private abortTimer: NodeJS.Timeout | undefined;
  private readonly renewal: NodeJS.Timeout | undefined;

  /** Without a `tenant`, the request has no key. */
  constructor(
    readonly lease: Lease<Write>,
    tenant: string | undefined,
  ) {
    const { record } = lease;
    if (tenant !== undefined)
      this.renewal = lease.keepAlive(() => this.abort(problem('idempotency_key_in_use', record)));
    const running = this;
    const steps = () => (this.steps ??= new Steps(this));
    this.operation = {
      operationId: record.operationId,
      startedAtMs: record.startedAtMs,
      attempt: record.attempt,
      mayHaveRun: record.mayHaveRun,
      format: record.format,
      tenant,
      get signal() {
        return running.signal;
      },
      get checkpoints() {
        return lease.checkpoints.all;
      },
      write: (write, options) => this.write(write, options),
      step: (name, work, options) => steps().step(name, work, options),
      transaction: (name, work) => steps().transaction(name, work),
      checkpoint: (name, value) => steps().checkpoint(name, value),
      markNoEffect: () => {
        // A step knows nothing of what the handler did before it.
        if (!this.steps?.markNoEffect()) this.hadNoEffect = true;
      },
      refuseInstances: () => {
        this.refusesInstances = true;
      },
    };
  }

  /** For a handler that threw: its writes do not count, and its lease may end even if nothing releases it. */
  discard(): void {
    this.writes = [];
    clearInterval(this.renewal);
  }

  abort(reason: Problem): void {
    this.abortReason ??= this.errorFor(reason);
    this.controller?.abort(this.abortReason);
  }

  /** If the handler lets this error pass, the problem is the response. */
  errorFor(found: Problem): Error {
    const error = new IdempotencyError(found.code, found);
    this.problems ??= new Map();
    this.problems.set(error, found);
    return error;
  }

  checkIsOpen(caller: string): void {
    if (!this.lease.isOpen) throw this.abortReason ?? new TypeError(`${caller}: the operation has already ended.`);
  }

  /** Waits for the steps that are running, and takes no more. Names a transaction of them that did not commit. */
  protected async close(): Promise<string | undefined> {
    const failed = this.steps && (await this.steps.finish(this.lease.invocation.minus(RELEASE_RESERVE_MS)));
    this.lease.isOpen = false;
    return failed;
  }

  protected stop(): void {
    this.lease.isOpen = false;
    clearInterval(this.renewal);
    clearTimeout(this.abortTimer);
  }

  // Made on demand, since few handlers use it.
  private get signal(): AbortSignal {
    if (this.controller) return this.controller.signal;
    this.controller = new AbortController();
    const { remainingMs } = this.lease.invocation.minus(RELEASE_RESERVE_MS);
    if (this.abortReason) this.controller.abort(this.abortReason);
    else if (this.lease.isOpen && Number.isFinite(remainingMs)) {
      this.abortTimer = setTimeout(() => this.abort(problem('timed_out', this.lease.record)), Math.max(0, remainingMs));
    }
    return this.controller.signal;
  }

  private write(write: Write, options: WriteOptions<Result> | undefined): void {
    if (!this.lease.protocol.store.transact) throw new TypeError('write(): this store cannot commit writes.');
    this.checkIsOpen('write()');
    if (this.steps?.running.size) {
      throw new TypeError('write(): call it after the step. A retry skips a finished step, and would lose its write.');
    }
    this.writes.push({ ...options, write: copyOf(write) });
  }
}
