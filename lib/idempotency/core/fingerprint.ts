import { digest } from '../../shared/digest.js';
import { ExactNumber } from '../../shared/json.js';

/** Paths to leave out, split at their dots. `*` stands for any member or array item. */
export type IgnoredPaths = readonly (readonly string[])[];

// Fixed, and far below the stack's limit, so that one value never passes on one run and fails on the next.
const MAX_DEPTH = 256;

/** A digest that two values share only if they are equal, whatever their members' order. Part of the stored format. */
export const fingerprint = (value: unknown, ignored: IgnoredPaths = []): string =>
  digest(canonical(value, ignored, 0, comparableForm));

/** For records of format 1, which compared any object by its own members, even one that keeps its value elsewhere. */
export const format1Fingerprint = (value: unknown, ignored: IgnoredPaths = []): string =>
  digest(canonical(value, ignored, 0, (same) => same));

/** A value whose content cannot be read, so that two different ones would be taken as equal. */
export class UncomparableError extends TypeError {
  override readonly name = 'UncomparableError';
}

function canonical(given: unknown, ignored: IgnoredPaths, depth: number, formOf: typeof comparableForm): string {
  if (typeof given === 'string') return quoted(given);
  const value = formOf(given);
  if (typeof value === 'number' || typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value) ?? 'null';
  if (value instanceof ExactNumber) return value.text;
  if (depth > MAX_DEPTH) throw new RangeError(`The payload is circular or nested over ${MAX_DEPTH} deep.`);
  if (value instanceof Uint8Array) return `bytes(${digest(value)})`;
  if (value instanceof Map || value instanceof Set) return canonical([...value], ignored, depth + 1, formOf);
  if ('toJSON' in value && typeof value.toJSON === 'function') {
    return canonical(value.toJSON(), ignored, depth + 1, formOf);
  }

  const isArray = Array.isArray(value);
  let text = '';
  for (const name of isArray ? value.keys() : sortedNames(value)) {
    const member = (value as Record<string, unknown>)[name];
    const ignoredBelow = ignored.length === 0 ? ignored : below(String(name), ignored);
    if (!ignoredBelow || (member === undefined && !isArray)) continue;
    if (text !== '') text += ',';
    if (!isArray) text += `${quoted(name as string)}:`;
    text += canonical(member, ignoredBelow, depth + 1, formOf);
  }
  return isArray ? `[${text}]` : `{${text}}`;
}

/** Most objects have few members, and `sort` takes longer to start than they take to insert. */
function sortedNames(value: object): string[] {
  const names = Object.keys(value);
  if (names.length > 16) return names.sort();
  for (const [next, name] of names.entries()) {
    let index = next;
    for (; index > 0 && (names[index - 1] as string) > name; index--) names[index] = names[index - 1] as string;
    names[index] = name;
  }
  return names;
}

// Most text needs no escape, and finding that out is quicker than a call of `JSON.stringify`.
const NEEDS_NO_ESCAPE = /^[ !#-[\]-\ud7ff]*$/;
const quoted = (text: string): string => (NEEDS_NO_ESCAPE.test(text) ? `"${text}"` : JSON.stringify(text));

/** The value in a form whose own members tell all about it. */
function comparableForm(value: unknown): unknown {
  if (typeof value === 'function' || typeof value === 'symbol') throw uncomparable(typeof value);
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null || 'toJSON' in value) return value;
  if (value instanceof Map || value instanceof Set || value instanceof ExactNumber) return value;
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (value instanceof URLSearchParams) {
    return Object.fromEntries([...value.keys()].map((name) => [name, value.getAll(name)]));
  }
  if (hidesItsContent(value)) throw uncomparable(value.constructor?.name || 'class instance');
  return value;
}

/** Whether its class is built in or has private fields. Where those are compiled away, getters or no public member tell. */
function hidesItsContent(value: object): boolean {
  if (Object.prototype.toString.call(value) !== '[object Object]' || Symbol.asyncIterator in value) return true;
  // The last prototype is `Object`'s, perhaps of another realm, as under Jest.
  for (let type = Object.getPrototypeOf(value); Object.getPrototypeOf(type); type = Object.getPrototypeOf(type)) {
    const hasGetter = Object.values(Object.getOwnPropertyDescriptors(type)).some((member) => member.get);
    if (hasGetter || Object.keys(value).length === 0 || String(type.constructor).includes('this.#')) return true;
  }
  return false;
}

const uncomparable = (kind: string): Error =>
  new UncomparableError(
    `The input holds a value (${kind}) whose content cannot be compared with a retry's. Pass plain data, give its class a toJSON method, or leave it out with option "ignoreFields".`,
  );

/** What is ignored inside the member, or nothing if the whole member is. */
function below(name: string, ignored: IgnoredPaths): IgnoredPaths | undefined {
  const rests = ignored.filter(([first]) => first === name || first === '*').map((path) => path.slice(1));
  return rests.some((rest) => rest.length === 0) ? undefined : rests;
}
