import { isUtf8 } from 'node:buffer';
import { acceptsCoding, codingsIn, unpack } from './content-encoding.js';
import { type HttpRequest, MAX_BODY_BYTES } from './request.js';

type HeaderValues = Readonly<Record<string, unknown>>;

/** The neutral response. It has the shape of Lambda's, so that a Lambda handler's result is stored as it is. */
export interface ProxyResponse {
  readonly statusCode: number | string;
  readonly headers?: HeaderValues | null;
  readonly multiValueHeaders?: HeaderValues | null;
  readonly cookies?: unknown;
  readonly body?: unknown;
  readonly isBase64Encoded?: boolean;
}

export type Body = Pick<ProxyResponse, 'body' | 'isBase64Encoded'>;

/** What an adapter sends. */
export interface Reply {
  readonly kind: 'reply';
  /** A `ProxyResponse`, or on Lambda any other result of the handler. */
  readonly response: unknown;
  /** The library's headers, which the adapter puts where its framework looks. Absent on the handler's own response. */
  readonly addedHeaders?: Readonly<Record<string, string>>;
}

// HTTP APIs and function URLs send anything without a `statusCode` as the body of a 200.
export const isProxyResponse = (result: unknown): result is ProxyResponse =>
  typeof result === 'object' && result !== null && 'statusCode' in result && result.statusCode != null;

export const statusOf = (result: unknown): number => (isProxyResponse(result) ? Number(result.statusCode) : 200);

// These say nothing lasting about the request: the same one may succeed later.
const TRANSIENT_STATUSES = new Set([401, 403, 408, 409, 413, 415, 425, 429]);

/** The default for `storeWhen`: 2xx, 3xx and the 4xx that a retry would get again. */
export const isFinalStatus = (status: number): boolean => status < 500 && !TRANSIENT_STATUSES.has(status);

/** How long a body may stay open before it counts as a stream. */
export const OPEN_BODY_LIMIT_MS = 10_000;

/** How long a handler may go on after its client has left. Until then its key stays in use. Lambda allows as long. */
export const WAIT_AFTER_DISCONNECT_MS = 15 * 60_000;

/** Stands in for a body that no replay can give. The key is completed without a response. */
export class UnstorableBody extends TypeError {
  constructor(why: string) {
    super(`The response cannot be stored for a replay, because ${why}.`);
  }
}

const WHY_UNSTORABLE = {
  streamed: 'it is streamed',
  stillOpen: `it is streamed for more than ${OPEN_BODY_LIMIT_MS} ms`,
  tooLong: `its body has more than ${MAX_BODY_BYTES} bytes`,
};

export const unstorable = (why: keyof typeof WHY_UNSTORABLE) => ({ body: new UnstorableBody(WHY_UNSTORABLE[why]) });

export const isEventStream = (contentType: unknown): boolean => /^text\/event-stream/i.test(String(contentType));

/** The response as it is stored. Cookies are credentials of one exchange, and are left out. */
export function toStored(result: unknown): unknown {
  const body = isProxyResponse(result) ? result.body : result;
  if (body instanceof UnstorableBody) throw body;
  if (typeof body === 'object' && body !== null && Symbol.asyncIterator in body) throw unstorable('streamed').body;
  if (!isProxyResponse(result)) return result;
  const stored = { ...withoutHeaders(result, ['set-cookie']), cookies: undefined };
  // A Lambda handler may give a `Buffer`, for other middleware to encode.
  return body instanceof Uint8Array
    ? { ...stored, body: Buffer.from(body).toString('base64'), bodyIsBuffer: true }
    : stored;
}

/** A stored response for this request, unpacked if the request does not accept its compression. */
export function fromStored(result: unknown, request: HttpRequest): unknown {
  if (!isProxyResponse(result)) return result;
  const { bodyIsBuffer, ...stored }: ProxyResponse & { bodyIsBuffer?: true } = result;
  const response = bodyIsBuffer ? { ...stored, body: Buffer.from(String(stored.body), 'base64') } : stored;

  const codings = codingsIn(headerIn(response, 'content-encoding'));
  if (codings.every((coding) => acceptsCoding(request.header('accept-encoding'), coding))) return response;
  const bytes = unpack(bytesIn(response), codings, MAX_BODY_BYTES);
  if (!(bytes instanceof Uint8Array)) return response;
  return { ...withoutHeaders(response, ['content-encoding', 'content-length']), ...toBody(bytes) };
}

/** Bytes as text where they are text, which takes less room in a store. */
export function toBody(bytes: Uint8Array): Body {
  if (bytes.length > MAX_BODY_BYTES) return unstorable('tooLong');
  const isBase64Encoded = !isUtf8(bytes);
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  return { body: buffer.toString(isBase64Encoded ? 'base64' : 'utf8'), isBase64Encoded };
}

export function bytesIn({ body, isBase64Encoded }: Body): Buffer<ArrayBuffer> {
  if (body instanceof Uint8Array) return Buffer.from(body);
  return Buffer.from(String(body ?? ''), isBase64Encoded ? 'base64' : 'utf8');
}

/** A header's value, with repeats joined by commas as HTTP APIs join them. `name` is in lower case. */
export const headerIn = (message: Pick<ProxyResponse, 'headers' | 'multiValueHeaders'>, name: string) =>
  (valuesNamed(name, message.multiValueHeaders) ?? valuesNamed(name, message.headers))?.join(',');

function valuesNamed(name: string, headers: HeaderValues | null | undefined): unknown[] | undefined {
  let found: unknown[] | undefined;
  for (const candidate in headers) {
    const value = candidate.length === name.length && candidate.toLowerCase() === name ? headers[candidate] : undefined;
    if (value !== undefined) found = (found ?? []).concat(value);
  }
  return found;
}

function withoutHeaders(response: ProxyResponse, names: readonly string[]): ProxyResponse {
  if (names.every((name) => headerIn(response, name) === undefined)) return response;
  const rest = (headers: HeaderValues | null | undefined) =>
    headers && Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name.toLowerCase())));
  return { ...response, headers: rest(response.headers), multiValueHeaders: rest(response.multiValueHeaders) };
}
