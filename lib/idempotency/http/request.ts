/** Each parameter's values, decoded and in the order sent. */
export type Query = Record<string, string[]>;

/** A body as it was sent, or what a body parser has made of it. */
export type RequestBody =
  { readonly kind: 'bytes'; readonly bytes: Uint8Array } | { readonly kind: 'parsed'; readonly value: unknown };

/** What this layer needs to know of a request. Each adapter translates its framework's request into it. */
export interface HttpRequest {
  /** In upper case. */
  readonly method: string;
  readonly path: string;
  readonly query: Query;
  /** A header's value, with repeats joined by commas. `name` is in lower case. */
  header(name: string): string | undefined;
  /** Called once at most, and only for a request with a valid key. The handler can still read the body afterwards. */
  readBody(maxBytes: number): RequestBody | Promise<RequestBody>;
}

/** The most that an adapter holds in memory of a request's body, and of a response's. */
export const MAX_BODY_BYTES = 64 * 2 ** 20;

/** The caller gets a 413. `readBody` throws it to stop reading past `maxBytes`. */
export class BodyTooLargeError extends RangeError {
  constructor(limit: number, unit = 'bytes') {
    super(`The body has more than ${limit} ${unit}, which is the limit for its content type.`);
  }
}

export const mediaTypeIn = (contentType: string | undefined): string | undefined =>
  contentType && splitAt(';', contentType)[0].trim().toLowerCase();

const UTF8 = new TextDecoder('utf-8', { fatal: true });

/** Drops a byte-order mark, and throws a `TypeError` for bytes that are not UTF-8. */
export const textOf = (bytes: Uint8Array): string => UTF8.decode(bytes);

/** What comes before and after the first `separator`. */
export function splitAt(separator: '?' | '=' | ';', text: string): [string, string] {
  const index = text.indexOf(separator);
  return index < 0 ? [text, ''] : [text.slice(0, index), text.slice(index + 1)];
}

/** Parses a query string or a form. */
export function parseQuery(text: string, decode = decodeOrKeep): Query {
  const pairs = text
    .split('&')
    .filter(Boolean)
    .map((pair) => splitAt('=', pair));
  return groupByName(pairs.map(([name, value]) => [decode(name), decode(value)]));
}

export function groupByName<Value>(pairs: Iterable<readonly [string, Value]>): Record<string, Value[]> {
  const groups: Record<string, Value[]> = Object.create(null);
  for (const [name, value] of pairs) {
    groups[name] ??= [];
    groups[name].push(value);
  }
  return groups;
}

/** Throws a `URIError` where `URLSearchParams` would read both %FE and %FF as U+FFFD, and so take them for equal. */
export const decodeComponent = (component: string): string => decodeURIComponent(component.replaceAll('+', ' '));

export function decodeOrKeep(component: string): string {
  try {
    return decodeComponent(component);
  } catch {
    return component;
  }
}
