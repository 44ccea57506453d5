import { ProviderError } from '../../payments/providers/provider.js';
import type { Deadline } from '../../shared/deadline.js';
import { readSecret } from './secrets-manager.js';

export type SecretReader = typeof readSecret;

// A rotated secret is in use everywhere after this long.
const MAX_AGE_MS = 5 * 60_000;
// A slow Secrets Manager may delay a function that already has the secret by this much at most.
const REFRESH_WAIT_MS = 1000;

/** A secret that is either given, or read from Secrets Manager and then remembered. */
export class Secret {
  private reading: { readonly startedAtMs: number; readonly done: Promise<void> } | undefined;

  constructor(
    private value: string | undefined,
    private readonly secretId: string | undefined,
    private readonly reader: SecretReader = readSecret,
  ) {}

  /** Starts to read the secret. If that fails, `read` tries again and reports its own error. */
  prefetch(): void {
    if (this.secretId) this.refresh(this.secretId).catch(() => {});
  }

  async read(deadline: Deadline): Promise<string | undefined> {
    const { secretId, value } = this;
    if (!secretId) return value;
    const waitUntil = value ? deadline.within(REFRESH_WAIT_MS) : deadline;
    try {
      await waitUntil.bound(() => this.refresh(secretId));
    } catch (error) {
      if (!value) throw new ProviderError('credentials', `The secret ${secretId} could not be read: ${error}`);
      // An outage of Secrets Manager need not stop a function that already has the secret.
      this.reading = { startedAtMs: Date.now(), done: Promise.resolve() };
    }
    return this.value;
  }

  /** Makes the next `read` ask Secrets Manager again. */
  invalidate(): void {
    this.reading = undefined;
  }

  private refresh(secretId: string): Promise<void> {
    if (!this.reading || Date.now() - this.reading.startedAtMs >= MAX_AGE_MS) {
      this.reading = { startedAtMs: Date.now(), done: this.fetch(secretId) };
    }
    return this.reading.done;
  }

  private async fetch(secretId: string): Promise<void> {
    try {
      // A secret stored from a file usually ends in a line break.
      this.value = (await this.reader(secretId))?.trim();
    } finally {
      if (!this.value) this.invalidate();
    }
  }
}
