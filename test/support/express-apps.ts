import { randomUUID } from 'node:crypto';
import express5 from 'express';
import express4 from 'express4';
import { vi } from 'vitest';
import { idempotency, withIdempotency } from '../../lib/idempotency/adapters/express/index.js';
import { listen } from './http-apps.js';
import { sendRaw } from './http-request.js';
import { useLibrary } from './library.js';

export const EXPRESSES = [
  ['Express 4', express4],
  ['Express 5', express5],
];
const GLOBAL = { name: 'shop', tenant: 'global' };

export const protect = (options) => idempotency({ ...GLOBAL, ...options });
export const wrap = (handler, options) => withIdempotency(handler, { ...GLOBAL, ...options });
/** Each gives a route's handlers. */
export const FORMS = [
  ['as middleware', (handler, options) => [protect(options), handler]],
  ['as a wrapper', (handler, options) => [wrap(handler, options)]],
];

export const order = () => vi.fn((req, res) => res.status(201).json({ id: randomUUID(), got: req.body }));
export const asStatus = (status) => (error, _req, res, _next) => res.status(status).send(error.message);

export function useExpress() {
  const library = useLibrary();
  /** Serves the app, and gives the function that sends it a request under the test's key. */
  async function start(app) {
    const url = await listen(app.set('env', 'test'));
    const defaults = () => ({ 'idempotency-key': library.key, 'content-type': 'application/json' });
    const send = ({ headers, body = '{"a":1}', path = '/', ...more } = {}) =>
      sendRaw(url + path, { body, headers: { ...defaults(), ...headers }, ...more });
    return Object.assign(send, { url });
  }
  return { library, start };
}
