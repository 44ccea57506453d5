import { Worker } from 'node:worker_threads';
import { packagePath } from '../../shared/package-files.js';
import type { Invocation, InvocationResult } from './invocation-worker.js';
import { logError } from './log.js';

// The workers share one machine. With many more, a burst would starve them all, and every invocation would time out.
const MAX_WORKERS = 16;
const MAX_WAITING = 2000;
// A worker costs far more to start than an invocation to run, so most of a short burst is better served by waiting.
const MAX_STARTING = 2;
const RETIRE_AFTER_MS = 60_000;

/** A Lambda function on this machine: each concurrent invocation has a thread of its own, killed at its timeout. */
export class LocalFunction {
  /** Each with the timer that retires it. The newest is used first, so that what a burst left over does retire. */
  private readonly idle = new Map<Worker, NodeJS.Timeout>();
  private readonly waiting: ((worker: Worker | string) => void)[] = [];
  private workers = 0;
  private starting = 0;

  constructor(
    private readonly name: string,
    private readonly bundle: string,
    private readonly timeoutMs: number,
    private readonly environment: Record<string, string>,
  ) {}

  async invoke(event: unknown): Promise<InvocationResult | 'throttled'> {
    if (this.waiting.length >= MAX_WAITING) return 'throttled';
    const worker = await new Promise<Worker | string>((take) => {
      this.waiting.push(take);
      this.dispatch();
    });
    if (typeof worker === 'string') return { error: worker };

    const invocation: Invocation = { event, deadlineMs: Date.now() + this.timeoutMs };
    worker.postMessage(invocation);
    return this.nextReply(worker, this.timeoutMs);
  }

  /** Ends the workers that are not in an invocation. */
  async stop(): Promise<void> {
    for (const retirement of this.idle.values()) clearTimeout(retirement);
    await Promise.all([...this.idle.keys()].map((worker) => worker.terminate()));
  }

  /** Starts one more worker. If it cannot load the bundle, one waiting invocation fails with the reason. */
  async grow(): Promise<void> {
    this.workers++;
    this.starting++;
    const worker = new Worker(packagePath('dist/local/invocation-worker.js'), {
      workerData: { bundle: this.bundle, functionName: this.name },
      env: this.environment,
      stdout: true,
      stderr: true,
    });
    worker.stdout.on('data', (chunk) => process.stdout.write(chunk));
    worker.stderr.on('data', (chunk) => process.stderr.write(chunk));
    worker.on('error', (error) => logError({ function: this.name, error: String(error) }));
    worker.once('exit', () => {
      this.workers--;
      this.idle.delete(worker);
      this.dispatch();
    });
    const loaded = await this.nextReply(worker, RETIRE_AFTER_MS);
    this.starting--;
    if ('error' in loaded) this.waiting.shift()?.(loaded.error);
    this.dispatch();
  }

  /** A worker that replies is free again. One that does not is killed where it stands: no `finally` runs. */
  private nextReply(worker: Worker, timeoutMs: number): Promise<InvocationResult> {
    return new Promise((resolve) => {
      const settle = (result: InvocationResult) => {
        clearTimeout(timer);
        worker.off('message', onReply).off('exit', onExit);
        resolve(result);
      };
      const onReply = (result: InvocationResult) => {
        settle(result);
        this.idle.set(
          worker,
          setTimeout(() => this.retire(worker), RETIRE_AFTER_MS),
        );
        this.dispatch();
      };
      const onExit = () => settle({ error: 'The function crashed.' });
      const timer = setTimeout(() => {
        void worker.terminate();
        settle({ error: `The function timed out after ${timeoutMs / 1000} s.` });
      }, timeoutMs);
      worker.on('message', onReply).on('exit', onExit);
    });
  }

  private retire(worker: Worker): void {
    if (this.workers > 1 && this.idle.delete(worker)) void worker.terminate();
  }

  private dispatch(): void {
    for (const [worker, retirement] of [...this.idle].reverse().slice(0, this.waiting.length)) {
      this.idle.delete(worker);
      clearTimeout(retirement);
      this.waiting.shift()?.(worker);
    }
    if (this.starting < Math.min(this.waiting.length, MAX_STARTING) && this.workers < MAX_WORKERS) void this.grow();
  }
}
