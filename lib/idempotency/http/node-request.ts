import type { IncomingMessage } from 'node:http';
import { BodyTooLargeError, type HttpRequest, parseQuery, type RequestBody, splitAt } from './request.js';

/** `parsedBody` gives what the framework's parsers have made of a body that they have read. */
export function requestOfNode(
  req: IncomingMessage,
  source: { readonly originalUrl: string; readonly body?: unknown },
  parsedBody: () => unknown,
): HttpRequest {
  const { method = '', headers } = req;
  const [path, queryString] = splitAt('?', source.originalUrl);
  async function readBody(maxBytes: number): Promise<RequestBody> {
    if (source.body instanceof Uint8Array) return { kind: 'bytes', bytes: source.body };
    // A bridge from Lambda, such as serverless-http, makes a request that is complete with nothing in its stream.
    const isRead =
      req.readableDidRead || (req.complete && !req.readableLength && Number(headers['content-length']) > 0);
    return isRead ? { kind: 'parsed', value: parsedBody() } : { kind: 'bytes', bytes: await peekBody(req, maxBytes) };
  }
  const header = (name: string) => (Object.hasOwn(headers, name) ? headers[name]?.toString() : undefined);
  return { method: method.toUpperCase(), path, query: parseQuery(queryString), header, readBody };
}

/** Node discards the unread body of a client that has left, and the handler must not run without it. */
export const hasLostBody = (req: IncomingMessage): boolean => req.destroyed && !req.readableEnded;

/** Reads the whole body and puts it back, so that a later parser or the handler can still read it. */
function peekBody(req: IncomingMessage, maxBytes: number): Promise<Uint8Array> {
  const declaredBytes = Number(req.headers['content-length']);
  if (declaredBytes > maxBytes) return Promise.reject(new BodyTooLargeError(maxBytes));
  const hasBody = req.headers['transfer-encoding'] !== undefined || declaredBytes > 0;
  // Listening to an empty stream would end it, and a later parser would then fail.
  if (!hasBody || (req.complete && req.readableLength === 0)) return Promise.resolve(new Uint8Array());

  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const stop = () => req.off('readable', onReadable).off('close', onClose);
    const onClose = () => reject(new Error('The client closed the connection before it had sent the whole body.'));

    function onReadable() {
      while (req.readableLength > 0) {
        const chunk: Buffer = req.read();
        chunks.push(chunk);
        size += chunk.length;
      }
      if (size > maxBytes) {
        stop().resume();
        reject(new BodyTooLargeError(maxBytes));
      } else if (req.complete || size === declaredBytes) {
        const bytes = Buffer.concat(chunks);
        // In the same tick as the last read, before the stream can end.
        stop().unshift(bytes);
        resolve(bytes);
      }
    }
    if (req.destroyed) return onClose();
    // Otherwise the listener starts a read on the next tick, which would end a body that turns out to be empty.
    req.read(0);
    req.on('readable', onReadable).on('close', onClose);
  });
}
