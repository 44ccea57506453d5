import { isDeepStrictEqual } from 'node:util';
import type { Request } from 'express';
import { fieldsOf, MULTIPART } from '../../http/body.js';
import { requestOfNode } from '../../http/node-request.js';
import { groupByName, type HttpRequest, mediaTypeIn } from '../../http/request.js';

export const requestOfExpress = (req: Request): HttpRequest => requestOfNode(req, req, () => parsedBody(req));

function parsedBody(req: Request): unknown {
  const { body, headers } = req;
  if (body === undefined || isPlaceholder(req)) throw unreadable('left nothing in `req.body`');
  return mediaTypeIn(headers['content-type']) === MULTIPART ? withUploads(req) : body;
}

/** Only Express 4 has `param`. Its parsers set `_body` when they have parsed, and `body` to {} when they have not. */
const isPlaceholder = (req: Request): boolean =>
  'param' in req && !('_body' in req) && isDeepStrictEqual(req.body, {}) && req.headers['content-length'] !== '2';

interface Upload {
  readonly fieldname?: string;
  readonly originalname?: string;
  readonly mimetype?: string;
  readonly buffer?: unknown;
}

/** The fields and files that multer has read. */
function withUploads(req: Request & { file?: Upload; files?: Upload[] | Record<string, Upload[]> }): unknown {
  const uploads = [req.file ?? [], ...Object.values(req.files ?? {})].flat();
  const files = uploads.map(({ fieldname = '', originalname: filename, mimetype, buffer: content }) => {
    if (!(content instanceof Uint8Array)) throw unreadable('did not keep its files in memory');
    return [fieldname, { filename, mimetype, content }] as const;
  });
  const fields = Object.entries(req.body).flatMap(([name, values]) =>
    [values].flat().map((value) => [name, value] as const),
  );
  return fieldsOf(groupByName<unknown>([...fields, ...files]));
}

const unreadable = (what: string) =>
  new TypeError(
    `idempotency(): earlier middleware has read the request's body and ${what}, so the body cannot be compared. ` +
      'Put idempotency() before that middleware, or call it inside withIdempotency(): await promisify(middleware)(req, res).',
  );
