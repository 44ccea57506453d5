import type { FastifyRequest } from 'fastify';
import { MULTIPART } from '../../http/body.js';
import { requestOfNode } from '../../http/node-request.js';
import { type HttpRequest, mediaTypeIn } from '../../http/request.js';

export const requestOfFastify = (request: FastifyRequest): HttpRequest =>
  requestOfNode(request.raw, request, () => parsedBody(request));

function parsedBody({ body, headers }: FastifyRequest): unknown {
  if (body === undefined) throw unreadable('left nothing in `request.body`');
  if (mediaTypeIn(headers['content-type']) !== MULTIPART) return body;
  return Object.fromEntries(Object.entries(Object(body)).map(([name, parts]) => [name, [parts].flat().map(contentOf)]));
}

/** With `attachFieldsToBody: true`, @fastify/multipart gives parts that hold streams, and each other. */
function contentOf(part: unknown): unknown {
  const { fields, value, filename, mimetype, _buf: content } = Object(part);
  if (fields === undefined) return part;
  if (content === undefined && value === undefined) throw unreadable('did not keep its files in memory');
  return value ?? { filename, mimetype, content };
}

const unreadable = (what: string) =>
  new TypeError(
    `idempotency: a hook has read the request's body and ${what}, so the body cannot be compared. Read it in the handler.`,
  );
