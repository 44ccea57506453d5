/** The tenant of all keys where the user has said that they are global. No real tenant is empty. */
export const GLOBAL_TENANT = '';

export const functionScopeOf = (name: string): string => `function:${name}`;

type KeyPart = string | number;

/** What a user's `key` function returns. An array is a composite key. */
export type KeyValue = KeyPart | readonly (KeyPart | null | undefined)[] | null | undefined;

export type KeyReading =
  | { readonly key: string }
  | { readonly code: 'idempotency_key_missing' | 'idempotency_key_invalid'; readonly detail?: string };

/** A composite key with a part missing is missing as a whole: the rest may be shared with other work. */
export function readKeyValue(value: unknown): KeyReading {
  const parts: unknown[] = Array.isArray(value) ? [...value] : [value];
  if (parts.some((part) => part === undefined || part === null)) {
    return { code: 'idempotency_key_missing', detail: 'The idempotency key, or a part of it, is missing.' };
  }
  if (parts.length === 0 || !parts.every(isUsable)) return { code: 'idempotency_key_invalid' };
  return { key: Array.isArray(value) ? JSON.stringify(parts.map(String)) : String(value) };
}

/** What a user's `tenant` function returns. Nothing means that the caller is unknown, and then nothing runs. */
export type TenantValue = KeyPart | null | undefined;

export const readTenant = (value: unknown): string | undefined => (isUsable(value) ? String(value) : undefined);

// Larger numbers have been rounded, so that two different ids may have become one.
const isUsable = (part: unknown): boolean =>
  Number.isSafeInteger(part) || (typeof part === 'string' && part.trim() !== '');
