import type { IncomingMessage } from 'node:http';
import { BodyTooLargeError, type HttpRequest, parseQuery, splitTarget } from './request.js';
import { headerIn } from './response.js';

/** `target` is the path and query as they were sent, before any router changed them. */
export function requestOfNode(req: IncomingMessage, target: string, readBody: HttpRequest['readBody']): HttpRequest {
  const { path, queryString } = splitTarget(target);
  const method = String(req.method).toUpperCase();
  return { method, path, query: parseQuery(queryString), header: (name) => headerIn(req, name), readBody };
}

/** Reads the whole body and puts it back, so that a later parser or the handler can still read it. */
export function peekBody(req: IncomingMessage, maxBytes: number): Promise<Uint8Array> {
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
