import { isDeepStrictEqual } from 'node:util';
import { isLosslessNumber, LosslessNumber, parse, stringify } from 'lossless-json';

type Members = Record<string, unknown>;

const isContainer = (value: unknown): value is Members =>
  typeof value === 'object' && value !== null && !isLosslessNumber(value);

function parsed(body: string): unknown {
  try {
    return parse(body);
  } catch {
    return undefined;
  }
}

/** The same JSON value with its members in reverse order and other white space. Nothing if the body is not JSON. */
export function reordered(body: string): string | undefined {
  const reverse = (_name: string, value: unknown) =>
    isContainer(value) && !Array.isArray(value) ? Object.fromEntries(Object.entries(value).reverse()) : value;
  return stringify(parsed(body), reverse, 3);
}

/** A different request that is as likely as possible to be valid too: the first number is raised by one. */
export function changed(body: string): string {
  const value = parsed(body);
  if (!isContainer(value)) return `${body}0`;
  const leaves = leavesOf(value);
  const number = leaves.find(([owner, name]) => /^\d+$/.test(isLosslessNumber(owner[name]) ? String(owner[name]) : ''));
  const [owner, name] = number ?? leaves.findLast(([owner, name]) => typeof owner[name] === 'string') ?? [];
  if (!owner || name === undefined)
    return Array.isArray(value) ? `[${body}]` : (stringify({ ...value, changed: true }) as string);
  owner[name] = number ? new LosslessNumber(String(BigInt(String(owner[name])) + 1n)) : `${owner[name]}x`;
  return stringify(value) as string;
}

function leavesOf(owner: Members): [Members, string][] {
  return Object.entries(owner).flatMap(([name, value]) => (isContainer(value) ? leavesOf(value) : [[owner, name]]));
}

export function saysLiveMode(body: string): boolean {
  const value = parsed(body);
  return isContainer(value) && leavesOf(value).some(([owner, name]) => name === 'livemode' && owner[name] === true);
}

export const isSameJson = (a: string, b: string): boolean =>
  parsed(a) !== undefined && isDeepStrictEqual(parsed(a), parsed(b));

/** The count in `7`, in `{"count": 7}`, or in an object with one member, whatever its name. */
export function countIn(body: string): number | undefined {
  const value = parsed(body.trim());
  const members = value?.constructor === Object ? new Map(Object.entries(value)) : new Map([['count', value]]);
  const count = members.size === 1 ? [...members.values()][0] : members.get('count');
  // PostgreSQL's `count(*)` reaches JSON as a string.
  return !Array.isArray(count) && /^\d{1,15}$/.test(String(count)) ? Number(String(count)) : undefined;
}
