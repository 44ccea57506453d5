import { hash, randomUUID } from 'node:crypto';

/** A UUID v7: ordered by time, with 74 random bits, and a valid idempotency key at any provider. */
export function newOperationId(nowMs: number): string {
  const time = hexTime(nowMs);
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

/** A UUID v8 that is the same for the same parts, since some services take only UUIDs as keys. Part of the stored format. */
export function derivedId(...parts: string[]): string {
  const hex = hash('sha256', JSON.stringify(parts));
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-a${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

/** Twelve hex digits that sort as the times do. */
export const hexTime = (timeMs: number): string => Math.floor(timeMs).toString(16).padStart(12, '0');
