import express from 'express';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fingerprint } from '../../lib/idempotency/core/fingerprint.js';
import { order, protect, useExpress, wrap } from '../support/express-apps.js';
import { importRelease } from '../support/releases.js';

const { library, start } = useExpress();
const released = await importRelease('7cabe55', 'lib/idempotency/adapters/express/index.ts');
const startReleased = (handler, options) =>
  start(express().post('/', released.idempotency({ tenant: 'global', ...options }), handler));
const headers = { host: 'orders.example' };

test('a service without a name is told how to keep its keys', () => {
  expect(() => protect({ name: undefined })).toThrow("'(unnamed)'");
});

test.each([
  [undefined, '(unnamed)'],
  ['orders', 'orders'],
])('a service whose name was %s keeps its keys as %s, in both directions of a deploy', async (before, name) => {
  const handler = order();
  const [old, current] = [
    await startReleased(handler, { name: before }),
    await start(express().post('/', wrap(handler, { name }))),
  ];
  const first = await old({ headers });
  expect(await current()).toMatchObject({ text: first.text, replayed: true });
  expect((await current({ body: '{"a":2}' })).status).toBe(422);

  const other = { ...headers, 'idempotency-key': `${library.key} other` };
  const second = await current({ headers: other });
  expect(await old({ headers: other })).toMatchObject({ text: second.text, replayed: true });
  expect(handler).toHaveBeenCalledTimes(2);
});

test('an unfinished key goes on as the same operation', async () => {
  const withId = (status) => (_req, res) => res.status(status).send(res.locals.idempotency.operationId);
  const first = await (await startReleased(withId(503)))({ headers });
  const current = await start(express().post('/', wrap(withId(201), { name: '(unnamed)' })));
  expect(await current()).toMatchObject({ status: 201, text: first.text });
});

test("the changelog's step for `firstCheckpoints` keeps the value of an unfinished key, and saves a new key's", async () => {
  const old = await startReleased((_req, res) => res.sendStatus(503), { firstCheckpoints: () => ({ rate: 1 }) });
  await old({ headers });
  let currentRate = 1;
  const handler = async (_req, res) => {
    const operation = res.locals.idempotency;
    const rate = operation.checkpoints.rate ?? (await operation.step('rate', () => ++currentRate));
    res.status(503).json(rate);
  };
  const current = await start(express().post('/', wrap(handler, { name: '(unnamed)' })));
  const rateOf = async (key) => (await current({ headers: { 'idempotency-key': key } })).text;
  const other = `${library.key} other`;
  expect([await rateOf(library.key), await rateOf(other), await rateOf(other)]).toEqual(['1', '2', '2']);
});

test('`problemMembers` adds what it added before', async () => {
  const problemMembers = (facts) => ({ facts });
  const old = await startReleased(order(), { problemMembers });
  const current = await start(express().post('/', wrap(order(), { name: '(unnamed)', problemMembers })));
  await old({ headers });
  for (const request of [{ headers, body: '{}' }, { headers: { ...headers, 'idempotency-key': undefined } }]) {
    const { facts } = (await old(request)).problem;
    expect([facts.code, (await current(request)).problem.facts]).toEqual([expect.any(String), facts]);
  }
});

test('any value has the fingerprint that the last release gave it', async () => {
  const before = await importRelease('7cabe55', 'lib/idempotency/core/fingerprint.ts');
  const wide = fc.dictionary(fc.string({ unit: 'binary', maxLength: 3 }), fc.jsonValue(), { size: 'max', maxKeys: 24 });
  const ignored = [['*', 'a'], ['']];
  fc.assert(fc.property(wide, (value) => fingerprint(value) === before.fingerprint(value)));
  fc.assert(fc.property(wide, (value) => fingerprint(value, ignored) === before.fingerprint(value, ignored)));
});
