// Redis and PostgreSQL keep a record as JSON, with its response and its times beside it.
import type { NewRecord } from '../core/record.js';
import type { Taken } from '../core/store.js';

export const contentOf = ({ leaseMs, lifeMs, response, durable, ...content }: NewRecord): string =>
  JSON.stringify(content);

type Times = Record<'now' | 'leaseEndsAtMs' | 'expiresAtMs', unknown>;

export function takenBy(content: string | undefined, response: string | undefined, times: Times): Taken {
  const record = content && JSON.parse(content);
  if (record) {
    record.leaseEndsAtMs = Number(times.leaseEndsAtMs);
    record.expiresAtMs = Number(times.expiresAtMs);
    record.response = response;
  }
  return { kind: 'taken', record, nowMs: Number(times.now) };
}
