import type { OutgoingHttpHeader, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Reply } from '../../http/response.js';
import { toSendable } from '../../http/sendable.js';

export function sendReply(res: ServerResponse, reply: Reply, end: (bytes: Buffer) => unknown = res.end): void {
  const { status, headers, content } = toSendable(reply);
  // Beside a body of text, Node would change the encoding of the headers.
  const bytes = Buffer.from(content);
  res.statusCode = status;
  for (const [name, values] of headers) {
    if (name === 'set-cookie') res.appendHeader(name, values);
    else res.setHeader(name, values);
  }
  if (status !== 204 && status !== 304) res.setHeader('content-length', bytes.length);
  end.call(res, bytes);
}

/** Does what `res.writeHead` does with its arguments, but sends nothing. */
export function applyHead(res: ServerResponse, [status, ...rest]: unknown[]): void {
  if (!(Number(status) >= 100 && Number(status) <= 999)) throw new RangeError(`Invalid status code: ${status}`);
  res.statusCode = Number(status);
  if (typeof rest[0] === 'string') res.statusMessage = rest[0];
  const headers = rest.find((argument) => typeof argument === 'object');
  if (!headers) return;
  // Node takes an object, an array of pairs, or an array of names and values in turn.
  const pairs = Array.isArray(headers) ? headers : Object.entries(headers);
  const flat: OutgoingHttpHeader[] = Array.isArray(pairs[0]) ? pairs.flat() : pairs;
  for (let index = 0; index < flat.length; index += 2) res.removeHeader(String(flat[index]));
  for (let index = 0; index < flat.length; index += 2) {
    res.appendHeader(String(flat[index]), [flat[index + 1] ?? []].flat().map(String));
  }
}

/** Takes back the handler's status and headers. */
export function resetHead(res: ServerResponse, outerHeaders: OutgoingHttpHeaders): void {
  res.statusCode = 200;
  res.statusMessage = '';
  for (const name of res.getHeaderNames()) if (!(name in outerHeaders)) res.removeHeader(name);
  for (const [name, value = ''] of Object.entries(outerHeaders)) res.setHeader(name, structuredClone(value));
}

/** For an error after a complete response, Express destroys the socket. The response must go out first. */
export function deferDestroy({ socket }: ServerResponse): (() => void) | undefined {
  if (!socket) return undefined;
  const { destroy } = socket;
  let isDue = false;
  socket.destroy = (error) => {
    isDue ||= !error;
    return error ? destroy.call(socket, error) : socket;
  };
  return () => {
    socket.destroy = destroy;
    if (isDue) socket.destroy();
  };
}

/** Express changes each response's prototype, so V8 copies its layout for every new member. A deletion ends that. */
export function makeCheapToExtend(res: ServerResponse): void {
  const { sendDate } = res;
  Reflect.deleteProperty(res, 'sendDate');
  res.sendDate = sendDate;
}
