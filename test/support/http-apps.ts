import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { getRequestListener } from '@hono/node-server';
import middy from '@middy/core';
import express5 from 'express';
import express4 from 'express4';
import fastify from 'fastify';
import { Hono } from 'hono';
import { onTestFinished } from 'vitest';
import { withIdempotency as forExpress } from '../../lib/idempotency/adapters/express/index.js';
import { idempotency as forFastify } from '../../lib/idempotency/adapters/fastify/index.js';
import { withIdempotency as forFetch } from '../../lib/idempotency/adapters/fetch/index.js';
import { idempotency as forHono } from '../../lib/idempotency/adapters/hono/index.js';
import { idempotency, withIdempotency } from '../../lib/idempotency/index.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';

/*
 * One app on each adapter, as a Node request listener or its promise. The tenant is the header X-User. An error becomes a response
 * with its `statusCode` and message. `handle({ operation, body, respond })` returns `respond({ status, headers, body })`,
 * where the body is text, bytes or a web stream.
 */

export async function listen(listener) {
  const server = createServer(await listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

const webResponse = ({ status = 201, headers, body }) => new Response(body, { status, headers });
const errorResponse = (error) => new Response(error.message, { status: error.statusCode ?? 500 });

const onExpress = (express) => (handle, options) =>
  express()
    .all(
      '/orders',
      forExpress(
        async (req, res) => {
          function respond({ status = 201, headers = {}, body }) {
            res.status(status).set(headers);
            if (body instanceof ReadableStream) Readable.fromWeb(body).pipe(res);
            else res.end(body);
          }
          await handle({ operation: res.locals.idempotency, body: await buffer(req), respond });
        },
        { tenant: (req) => req.get('x-user'), ...options },
      ),
    )
    .use((error, _req, res, _next) => res.status(error.statusCode ?? 500).send(error.message));

function onHono(handle, options) {
  const app = new Hono()
    .all('/orders', forHono({ tenant: (c) => c.req.header('x-user'), ...options }), async (c) =>
      handle({
        operation: c.get('idempotency'),
        body: Buffer.from(await c.req.arrayBuffer()),
        respond: ({ status = 201, headers, body = null }) => c.body(body, status, headers),
      }),
    )
    .onError(errorResponse);
  return getRequestListener(app.fetch, { overrideGlobalObjects: false });
}

function onFetch(handle, options) {
  const handler = forFetch(
    async (request) =>
      handle({ operation: request.idempotency, body: Buffer.from(await request.arrayBuffer()), respond: webResponse }),
    { tenant: (request) => request.headers.get('x-user'), ...options },
  );
  return getRequestListener((request) => handler(request).catch(errorResponse), { overrideGlobalObjects: false });
}

function leaveBodiesUnread(app) {
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', (_request, _payload, done) => done(null));
}

async function onFastify(handle, options) {
  const app = fastify().setErrorHandler((error, _request, reply) =>
    reply.code(error.statusCode ?? 500).send(error.message),
  );
  leaveBodiesUnread(app);
  await app.register(forFastify, { tenant: (request) => request.headers['x-user'], ...options });
  app.all('/orders', { config: { idempotency: true } }, async (request, reply) =>
    handle({
      operation: request.idempotency,
      body: await buffer(request.raw),
      respond: ({ status = 201, headers = {}, body }) => reply.code(status).headers(headers).send(body),
    }),
  );
  return (await app.ready()).routing;
}

// Nest is slow to load, and most tests that use this file do not need it.
const onNest = (platform) => async (handle, options) =>
  (await import('./nest-app.js')).ordersOnNest(platform, handle, options, leaveBodiesUnread);

function lambdaResponse({ status = 201, headers, body }) {
  const isBase64Encoded = body instanceof Uint8Array;
  return { statusCode: status, headers, body: isBase64Encoded ? body.toString('base64') : body, isBase64Encoded };
}

const onLambda = (protect) => (handle, options) => {
  const handler = protect(
    (event, context) =>
      handle({ operation: context.idempotency, body: Buffer.from(event.body, 'base64'), respond: lambdaResponse }),
    { tenant: (event) => event.headers['x-user'], ...options },
  );
  return async (req, res) => {
    const event = httpEvent({ method: req.method, path: req.url, body: (await buffer(req)).toString('base64') });
    const { statusCode, headers, body, isBase64Encoded } = await handler(
      { ...event, headers: req.headers, isBase64Encoded: true },
      { ...lambdaContext(30_000), functionName: undefined },
    ).catch((error) => ({ statusCode: error.statusCode ?? 500, body: error.message }));
    res.writeHead(statusCode, headers).end(Buffer.from(body ?? '', isBase64Encoded ? 'base64' : 'utf8'));
  };
};

export const APPS = {
  withIdempotency: onLambda(withIdempotency),
  Middy: onLambda((handler, options) => middy(handler).use(idempotency(options))),
  'Express 4': onExpress(express4),
  'Express 5': onExpress(express5),
  Hono: onHono,
  fetch: onFetch,
  Fastify: onFastify,
  'NestJS on Express': onNest('Express'),
  'NestJS on Fastify': onNest('Fastify'),
};
