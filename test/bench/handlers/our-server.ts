import { getRequestListener } from '@hono/node-server';
import express from 'express';
import { Hono } from 'hono';
import { idempotency as forExpress } from '../../../lib/idempotency/adapters/express/index.js';
import { idempotency as forHono } from '../../../lib/idempotency/adapters/hono/index.js';
import { store } from './our-stores.js';
import { serving } from './serve.js';

const options = { name: 'orders', store, tenant: () => 'shop' };

const APPS = {
  express: () =>
    express().post('/orders', express.json({ limit: '1mb' }), forExpress(options), (req, res) =>
      res.status(201).json(req.body),
    ),
  hono: () =>
    getRequestListener(
      new Hono().post('/orders', forHono(options), async (c) => c.json(await c.req.json(), 201)).fetch,
    ),
};

export const handler = serving(await APPS[process.env.APP]());
