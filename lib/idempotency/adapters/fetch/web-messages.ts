// Translates between the neutral HTTP layer and the standard `Request` and `Response`.
import { BodyTooLargeError, groupByName, type HttpRequest, MAX_BODY_BYTES, parseQuery } from '../../http/request.js';
import { type Body, isEventStream, OPEN_BODY_LIMIT_MS, type Reply, toBody, unstorable } from '../../http/response.js';
import { ownHeaders, toSendable } from '../../http/sendable.js';

type Chunks = { getReader(): Pick<ReadableStreamDefaultReader<Uint8Array | string>, 'read' | 'cancel'> };

export function requestOfWeb(request: Request, readBody: HttpRequest['readBody']): HttpRequest {
  const { pathname: path, search } = new URL(request.url);
  const header = (name: string) => request.headers.get(name) ?? undefined;
  return { method: request.method.toUpperCase(), path, query: parseQuery(search.slice(1)), header, readBody };
}

// When a clone is garbage collected, some versions of Node (20.19 is one) cancel the body of its original.
const clones = new WeakMap<Request, Request>();

export async function readCopyOfBody(request: Request, maxBytes: number) {
  if (Number(request.headers.get('content-length')) > maxBytes) throw new BodyTooLargeError(maxBytes);
  if (request.bodyUsed) {
    throw new TypeError("The request's body has been read, so it cannot be compared. Read `request.clone()` instead.");
  }
  const clone = request.clone();
  clones.set(request, clone);
  const bytes = await readWhole(clone.body, maxBytes);
  if (typeof bytes === 'string') throw new BodyTooLargeError(maxBytes);
  return { kind: 'bytes', bytes } as const;
}

/** The neutral form of a response, without the headers that it only inherited from `outerHeaders`. */
export async function responseOfWeb(response: Response, outerHeaders?: Headers) {
  if (typeof response?.headers?.get !== 'function') throw new TypeError('The handler did not return a `Response`.');
  const { status: statusCode, headers } = response;
  const body = await bodyOfStream(response.body, headers.get('content-type'));
  return { statusCode, ...ownHeaders(groupByName(headers), groupByName(outerHeaders ?? [])), ...body };
}

export async function bodyOfStream(stream: Chunks | null, contentType: unknown): Promise<Body> {
  const bytes = await readWhole(stream, MAX_BODY_BYTES, isEventStream(contentType) ? 0 : OPEN_BODY_LIMIT_MS);
  if (isEventStream(contentType)) return unstorable('streamed');
  return typeof bytes === 'string' ? unstorable(bytes) : toBody(bytes);
}

export function toWebResponse(reply: Reply, outerHeaders?: Headers): Response {
  const { status, headers: own, content } = toSendable(reply);
  const headers = new Headers(outerHeaders);
  for (const [name, values] of own) {
    if (name !== 'set-cookie') headers.delete(name);
    for (const value of [values].flat()) headers.append(name, value);
  }
  // A 204 must have no body at all, and text would bring a content type of its own.
  return new Response(content.length > 0 ? Buffer.from(content) : null, { status, headers });
}

async function readWhole(stream: Chunks | null, maxBytes: number, limitMs?: number) {
  if (!stream) return Buffer.alloc(0);
  const reader = stream.getReader();
  const chunks: Uint8Array[] = [];
  let size = 0;
  let fault: 'tooLong' | 'stillOpen' | undefined;
  function giveUp(why: typeof fault) {
    fault = why;
    // Not awaited: the cancellation of a clone settles only when the original ends.
    reader.cancel().catch(() => {});
  }
  const timer = limitMs === undefined ? undefined : setTimeout(giveUp, limitMs, 'stillOpen');
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      const chunk = typeof next.value === 'string' ? Buffer.from(next.value) : next.value;
      chunks.push(chunk);
      size += chunk.length;
      if (size > maxBytes) giveUp('tooLong');
    }
  } finally {
    clearTimeout(timer);
  }
  return fault ?? Buffer.concat(chunks);
}
