import { getRequestListener } from '@hono/node-server';
import express from 'express';
import fastify from 'fastify';
import { Hono } from 'hono';
import { idempotency as forExpress } from '../../../lib/idempotency/adapters/express/index.js';
import { idempotency as forFastify } from '../../../lib/idempotency/adapters/fastify/index.js';
import { idempotency as forHono } from '../../../lib/idempotency/adapters/hono/index.js';
import { IdempotencyModule, Idempotent } from '../../../lib/idempotency/adapters/nestjs/index.js';
import { nestListener } from './nest-app.js';
import { store } from './our-stores.js';
import { serving } from './serve.js';

const options = { name: 'orders', store, tenant: () => 'shop' };

const APPS = {
  express: () =>
    express().post('/orders', express.json({ limit: '1mb' }), forExpress(options), (req, res) =>
      res.status(201).json(req.body),
    ),
  async fastify() {
    const app = await fastify().register(forFastify, options);
    app.post('/orders', { config: { idempotency: true } }, async ({ body }, reply) => reply.code(201) && body);
    return (await app.ready()).routing;
  },
  nestjs: () => nestListener(IdempotencyModule.forRoot(options), Idempotent()),
  hono: () =>
    getRequestListener(
      new Hono().post('/orders', forHono(options), async (c) => c.json(await c.req.json(), 201)).fetch,
    ),
};

export const handler = serving(await APPS[process.env.APP]());
