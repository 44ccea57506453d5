/** The part of Lambda's context that tells how long the invocation may still run. */
export interface Timer {
  getRemainingTimeInMillis?: () => number;
}

const FULL_RESERVES_FROM_MS = 2500;

/** The moment by which work must end. Without a timer it never comes. */
export class Deadline {
  private constructor(
    private readonly endsAtMs: number,
    private readonly reserveScale: number,
  ) {}

  static of(timer?: Timer): Deadline {
    const reportedMs = timer?.getRemainingTimeInMillis?.() ?? Number.NaN;
    const remainingMs = Number.isNaN(reportedMs) ? Number.POSITIVE_INFINITY : Math.max(0, reportedMs);
    return new Deadline(Date.now() + remainingMs, Math.min(1, remainingMs / FULL_RESERVES_FROM_MS));
  }

  get remainingMs(): number {
    return this.endsAtMs - Date.now();
  }

  get passed(): boolean {
    return this.remainingMs <= 0;
  }

  /** An earlier deadline that keeps `reserveMs` back. Under a timeout below 2.5 s, reserves shrink in proportion. */
  minus(reserveMs: number): Deadline {
    return new Deadline(this.endsAtMs - reserveMs * this.reserveScale, this.reserveScale);
  }

  /** This deadline, or `limitMs` from now if that is sooner. */
  within(limitMs: number): Deadline {
    return new Deadline(Math.min(this.endsAtMs, Date.now() + limitMs), this.reserveScale);
  }

  /** Starts a remote call unless time is up, and stops waiting for it when it is. The call may still take effect. */
  bound<T>(start: () => Promise<T>): Promise<T> {
    const { remainingMs } = this;
    if (remainingMs === Number.POSITIVE_INFINITY) return start();
    if (remainingMs <= 0) return Promise.reject(outOfTime());
    return new Promise((resolve, reject) => {
      const call = start();
      const timer = setTimeout(() => reject(outOfTime()), remainingMs);
      call.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  /** Waits for work that has started, but not beyond the deadline. Only the work's own failure rejects. */
  async race(work: Promise<unknown>): Promise<void> {
    const { remainingMs } = this;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const timeIsUp = new Promise((resolve) => {
      if (Number.isFinite(remainingMs)) timer = setTimeout(resolve, Math.max(0, remainingMs));
    });
    await Promise.race([work, timeIsUp]).finally(() => clearTimeout(timer));
  }

  /** Sleeps for a random time that grows with `round`, so that rivals stop meeting each other. */
  backOff(round: number): Promise<void> {
    return this.sleep(Math.random() * Math.min(400, 10 * 2 ** round));
  }

  sleep(delayMs: number): Promise<void> {
    return this.bound(() => new Promise((resolve) => setTimeout(resolve, delayMs)));
  }
}

export function outOfTime(): Error {
  return Object.assign(new Error('The call ran out of time.'), { name: 'DeadlineError' });
}
