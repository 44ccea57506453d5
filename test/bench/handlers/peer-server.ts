import { hash } from 'node:crypto';
import { getRequestListener } from '@hono/node-server';
import { Idempotency } from '@node-idempotency/core';
import { Idempotent, NodeIdempotencyModule } from '@node-idempotency/nestjs';
import { RedisStorageAdapter } from '@node-idempotency/storage-adapter-redis';
import express from 'express';
import fastify from 'fastify';
import { Hono } from 'hono';
import pg from 'pg';
import { nestListener } from './nest-app.js';
import { serving } from './serve.js';

const { APP, STORE, STORE_URL: url } = process.env;

async function redisAdapter() {
  const adapter = new RedisStorageAdapter({ url });
  await adapter.connect();
  return adapter;
}

// Each gives the stored response's body, or else runs the handler and stores what that gives.
const PEERS = {
  // The least that a plugin can do with @node-idempotency's core.
  async redis() {
    const idempotency = new Idempotency(await redisAdapter());
    return async (request, handle) => {
      const stored = await idempotency.onRequest(request);
      if (stored) return stored.body;
      const body = await handle();
      await idempotency.onResponse(request, { body, additional: { statusCode: 201 } });
      return body;
    };
  },
  // What a team writes by hand. It has no lease, so a crash leaves its key in use for good.
  async postgres() {
    const pool = new pg.Pool({ connectionString: url });
    await pool.query(
      'CREATE TABLE IF NOT EXISTS by_hand (key text PRIMARY KEY, fingerprint text, status int, response text, created_at timestamptz DEFAULT now())',
    );
    return async ({ headers, body }, handle) => {
      const [key, fingerprint] = [headers['idempotency-key'], hash('sha256', JSON.stringify(body))];
      const insert = 'INSERT INTO by_hand (key, fingerprint) VALUES ($1, $2) ON CONFLICT DO NOTHING';
      if ((await pool.query(insert, [key, fingerprint])).rowCount === 1) {
        const result = await handle();
        await pool.query('UPDATE by_hand SET status = 201, response = $2 WHERE key = $1', [
          key,
          JSON.stringify(result),
        ]);
        return result;
      }
      const [row] = (await pool.query('SELECT fingerprint, status, response FROM by_hand WHERE key = $1', [key])).rows;
      if (row.fingerprint !== fingerprint || !row.status) throw new Error('The key is reused or in use.');
      return JSON.parse(row.response);
    };
  },
};

const once = await PEERS[STORE]();
const respondTo = (headers, body) => once({ method: 'POST', path: '/orders', headers, body }, async () => body);

const APPS = {
  express: () =>
    express().post('/orders', express.json({ limit: '1mb' }), async (req, res) =>
      res.status(201).json(await respondTo(req.headers, req.body)),
    ),
  async fastify() {
    const app = fastify().post('/orders', ({ headers, body }, reply) => reply.code(201) && respondTo(headers, body));
    return (await app.ready()).routing;
  },
  nestjs: async () =>
    nestListener(NodeIdempotencyModule.forRootAsync({ storage: { adapter: await redisAdapter() } }), Idempotent()),
  hono: () =>
    getRequestListener(
      new Hono().post('/orders', async (c) => c.json(await respondTo(c.req.header(), await c.req.json()), 201)).fetch,
    ),
};

export const handler = serving(await APPS[APP]());
