import type { Recorded } from '../operations/record.js';
import type { Services } from '../operations/services.js';
import { isProviderError, patiently } from '../providers/provider.js';

// A call that fails this close to the deadline was cut short by it.
const LAST_MOMENT_MS = 25;

export type OnObjectFailure = (id: string, error: unknown) => void;

export interface Report {
  /** Records that were missing or out of date. */
  repaired: number;
  /** Objects that could not be recorded or checked. They are tried again later. */
  failed: number;
  /** Operations of which the provider still cannot say whether they moved money. */
  stuck: number;
  /** How far the slowest scan or queue of checks is behind. Unknown if no cursor could be read. */
  lagMs?: number;
  /** What stopped a job. Its progress stays where it was. */
  readonly errors: unknown[];
}

/** One invocation of the background work: its services, and what it has to report. */
export class Run {
  readonly report: Report = { repaired: 0, failed: 0, stuck: 0, errors: [] };
  readonly startedAtMs = Date.now();

  constructor(
    readonly services: Services,
    private readonly onObjectFailure: OnObjectFailure,
  ) {}

  /** Runs the jobs side by side until each has finished, failed or run out of time. */
  async all(jobs: readonly Promise<unknown>[]): Promise<Report> {
    for (const job of await Promise.allSettled(jobs)) {
      if (job.status === 'rejected' && !this.isOutOfTime) this.report.errors.push(job.reason);
    }
    return this.report;
  }

  /** Whether the work on one object succeeded. Rejects if the fault is not that object's, as in an outage. */
  async tryObject(id: string, work: () => Promise<Recorded>): Promise<boolean> {
    try {
      if ((await patiently(this.services.deadline, work)) === 'changed') this.report.repaired++;
      return true;
    } catch (error) {
      if (this.isOutOfTime || isOutage(error)) throw error;
      this.report.failed++;
      this.onObjectFailure(id, error);
      return false;
    }
  }

  noteLag(lagMs: number): void {
    this.report.lagMs = Math.max(this.report.lagMs ?? 0, lagMs);
  }

  private get isOutOfTime(): boolean {
    return this.services.deadline.remainingMs <= LAST_MOMENT_MS;
  }
}

function isOutage(error: unknown): boolean {
  if (isProviderError(error)) {
    return error.reason === 'unavailable' || (error.reason === 'credentials' && !error.providerId);
  }
  // The AWS SDK puts `$metadata` on every error of a call, a refused connection's too.
  return (
    error instanceof Error &&
    ('$metadata' in error ? error.name !== 'ValidationException' : error.name === 'DeadlineError')
  );
}
