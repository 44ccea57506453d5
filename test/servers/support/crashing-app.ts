// A server with one order endpoint behind each adapter. Each request stops at CRASH_POINT, and once
// CRASH_AFTER of them have, the process kills itself.
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { getRequestListener } from '@hono/node-server';
import middy from '@middy/core';
import { Body, Controller, Post } from '@nestjs/common';
import express5 from 'express';
import express4 from 'express4';
import fastify from 'fastify';
import { Hono } from 'hono';
import { Redis } from 'ioredis';
import pg from 'pg';
import {
  idempotency as expressIdempotency,
  withIdempotency as withExpressIdempotency,
} from '../../../lib/idempotency/adapters/express/index.js';
import { idempotency as fastifyIdempotency } from '../../../lib/idempotency/adapters/fastify/index.js';
import { withIdempotency as withFetchIdempotency } from '../../../lib/idempotency/adapters/fetch/index.js';
import { idempotency as honoIdempotency } from '../../../lib/idempotency/adapters/hono/index.js';
import { CurrentOperation, IdempotencyModule, Idempotent } from '../../../lib/idempotency/adapters/nestjs/index.js';
import { dynamoDBStore, idempotency, withIdempotency } from '../../../lib/idempotency/index.js';
import { postgresStore } from '../../../lib/idempotency/stores/postgres/index.js';
import { redisStore } from '../../../lib/idempotency/stores/redis/index.js';
import { listen } from '../../../lib/shared/listen.js';
import { httpEvent } from '../../../lib/testing/events.js';
import { nestListener } from '../../support/nest-app.js';
import { dynamoDBIncrement, sqlIncrement } from '../../support/store-samples.js';
import { watched } from './postgres.js';

const { STORE, STORE_URL, PROVIDER_URL, LEASE_SECONDS, CRASH_POINT, CRASH_AFTER } = process.env;

const stopped = new Set();
async function reach(point, request) {
  if (point !== CRASH_POINT) return;
  if (stopped.add(request).size === Number(CRASH_AFTER)) process.kill(process.pid, 'SIGKILL');
  await new Promise(() => {});
}

const pointOf = new WeakMap();
const crashingPool = () =>
  watched(new pg.Pool({ connectionString: STORE_URL, max: 12 }), async (sql, connection) => {
    const point = sql.endsWith('-- fee') ? 'inside operation.transaction' : 'inside the commit';
    if (sql.includes('INTO counters')) pointOf.set(connection, point);
    if (!/\bCOMMIT\b/.test(sql) || !pointOf.has(connection)) return;
    await reach(pointOf.get(connection), connection);
    pointOf.delete(connection);
  });

const [inner, increment] = {
  DynamoDB: () => [dynamoDBStore(), dynamoDBIncrement],
  Redis: () => [redisStore(new Redis(STORE_URL))],
  PostgreSQL: () => [postgresStore(crashingPool()), sqlIncrement],
}[STORE]();

function nameOf(record, expected) {
  if (record.state === 'completed') return 'the commit';
  if (expected.kind === 'vacant') return 'the acquire';
  return record.checkpoints?.includes('ch_') ? "saving the step's result" : 'a takeover or renewal';
}

const store = {
  ...inner,
  async put(record, expected, ...rest) {
    await reach(`before ${nameOf(record, expected)}`, record.id);
    const result = await inner.put(record, expected, ...rest);
    await reach(`after ${nameOf(record, expected)}`, record.id);
    return result;
  },
};
const options = { name: 'shop', store, tenant: 'global', leaseSeconds: Number(LEASE_SECONDS) };

async function chargeOrder({ step, transaction, operationId, attempt }, { order }) {
  const charge = await step('charge', async (key) => {
    return (await fetch(PROVIDER_URL, { method: 'POST', body: JSON.stringify({ order, key }) })).text();
  });
  if (inner.transaction) {
    await transaction('fee', async (client) => {
      const { text, values } = increment(`${order} fee`);
      await client.query(`${text} -- fee`, values);
    });
    await reach('after operation.transaction', order);
  }
  return { operationId, charge, attempt };
}

async function placeOrder(operation, body) {
  const result = await chargeOrder(operation, body);
  if (increment) for (const account of ['debit', 'credit']) operation.write(increment(`${body.order} ${account}`));
  return result;
}

const expressHandler = (work) => async (req, res) => res.status(201).json(await work(res.locals.idempotency, req.body));
const onExpress = (express, ...handlers) => express().post('/:adapter', express.json(), ...handlers);

async function onFastify() {
  const app = await fastify().register(fastifyIdempotency, options);
  app.post('/:adapter', { config: { idempotency: true } }, async (request, reply) =>
    reply.code(201).send(await placeOrder(request.idempotency, request.body)),
  );
  return (await app.ready()).routing;
}

@Controller(':adapter')
class Orders {
  @Post()
  @Idempotent()
  create(@CurrentOperation() operation, @Body() body) {
    return placeOrder(operation, body);
  }
}
const onNest = (platform) =>
  nestListener(platform, { imports: [IdempotencyModule.forRoot(options)], controllers: [Orders] });

const hono = new Hono().post('/:adapter', honoIdempotency(options), async (c) =>
  c.json(await placeOrder(c.get('idempotency'), await c.req.json()), 201),
);

const fetchHandler = withFetchIdempotency(
  async (request) => Response.json(await placeOrder(request.idempotency, await request.json()), { status: 201 }),
  options,
);

const lambdaHandler = async (event, context) => ({
  statusCode: 201,
  body: JSON.stringify(await placeOrder(context.idempotency, JSON.parse(event.body))),
});

// The context has no timer, so that the lease is as short as for the other adapters.
const onLambda = (handler) => async (request, response) => {
  const event = httpEvent({ key: request.headers['idempotency-key'], body: JSON.parse(await text(request)) });
  const { statusCode, headers, body } = await handler(event, {});
  response.writeHead(statusCode, headers).end(body);
};

const ROUTES = {
  express4: onExpress(express4, withExpressIdempotency(expressHandler(placeOrder), options)),
  express5: onExpress(express5, withExpressIdempotency(expressHandler(placeOrder), options)),
  expressMiddleware: onExpress(express5, expressIdempotency(options), expressHandler(chargeOrder)),
  fastify: onFastify(),
  nestOnExpress: onNest('Express'),
  nestOnFastify: onNest('Fastify'),
  hono: getRequestListener(hono.fetch),
  fetch: getRequestListener(fetchHandler),
  lambda: onLambda(withIdempotency(lambdaHandler, options)),
  middy: onLambda(middy(lambdaHandler).use(idempotency(options))),
};

Promise.all(Object.values(ROUTES)).then(async () => {
  const server = createServer(async (request, response) => (await ROUTES[request.url.slice(1)])(request, response));
  // Closing an idle connection would race with its next request.
  server.keepAliveTimeout = 0;
  console.log(`Listening on http://127.0.0.1:${await listen(server)}\n`);
});
