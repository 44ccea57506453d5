import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import connectTimeout from 'connect-timeout';
import { describe, expect, test, vi } from 'vitest';
import { asStatus, EXPRESSES, FORMS, order, protect, useExpress, wrap } from '../support/express-apps.js';
import { gate } from '../support/library.js';
import { memoryStore } from '../support/memory-store.js';

// When writes commit, and when a key is free again.

const { library, start } = useExpress();
const write = (res, name) =>
  res.locals.idempotency.write({ Put: { TableName: 'things', Item: { pk: `${library.key} ${name}` } } });
const written = async () => (await library.database.items('things')).filter(({ pk }) => pk.startsWith(library.key));
const hidingItsPromise = (handler) => (req, res, next) => {
  handler(req, res).catch(next);
};
const STYLES = [
  ['an async handler', (handler) => handler],
  ['a handler that hides its promise', hidingItsPromise],
];

describe.each(EXPRESSES)('%s', (_name, express) => {
  test.each(FORMS)('a response from inside a transaction counts only if that commits, %s', async (_form, guarded) => {
    const store = memoryStore();
    const commit = vi.fn().mockRejectedValueOnce(new Error('A constraint is broken.'));
    const handler = (_req, res) =>
      res.locals.idempotency
        .transaction('order', async (client) => {
          await store.samples.incrementWith(client, 'orders');
          res.sendStatus(201);
          await nextTurn().then(commit);
        })
        .catch(() => {});
    const send = await start(express().post('/', guarded(handler, { store })));
    const seen = async () => [(await send()).status, await store.samples.count('orders')];
    expect([await seen(), await seen(), await seen()]).toEqual([
      [500, 0],
      [201, 1],
      [201, 1],
    ]);
  });

  describe.each(STYLES)('%s', (_style, styled) => {
    /** Middleware whose time is up as soon as the handler waits. */
    const timingOut = (hold, act) => (req, res, next) => {
      hold.reached.then(() => res.headersSent || act(req, res));
      next();
    };

    test.each([
      ['goes on', () => false],
      ['returns', (res) => res.headersSent],
    ])('that %s after a timeout answers 202 between two writes commits neither', async (_how, givesUp) => {
      const hold = gate();
      const onOutcome = vi.fn();
      const transfer = async (_req, res) => {
        write(res, 'debit');
        await hold.pass();
        if (givesUp(res)) return;
        write(res, 'credit');
        res.sendStatus(201);
      };
      const timeout = timingOut(hold, (_req, res) => res.sendStatus(202));
      const send = await start(express().post('/', timeout, wrap(styled(transfer), { onOutcome })));
      expect((await send()).status).toBe(202);
      hold.open();
      await expect.poll(() => onOutcome.mock.calls).toHaveLength(1);
      expect(await written()).toEqual([]);
    });

    test.each(FORMS)('runs one at a time behind connect-timeout, %s', async (_form, guarded) => {
      const hold = gate();
      const handler = vi.fn(hold.pass);
      const expire = vi.fn((_req, _res, next) => next());
      expire.mockImplementationOnce(timingOut(hold, (req) => req.emit('timeout', 1)));
      const send = await start(express().post('/', connectTimeout('1h'), expire, guarded(styled(handler))));
      const statuses = [(await send()).status, (await send()).status, (await send()).status];
      expect([statuses, handler.mock.calls.length]).toEqual([[503, 409, 409], 1]);
    });

    test('commits its writes with its response', async () => {
      const transfer = async (_req, res) => {
        write(res, 'debit');
        await nextTurn();
        write(res, 'credit');
        res.sendStatus(202);
      };
      const send = await start(express().post('/', wrap(styled(transfer))));
      expect([await send(), await send()]).toMatchObject([{ status: 202 }, { status: 202, replayed: true }]);
      expect(await written()).toHaveLength(2);
    });

    test('that throws has its writes and its half body dropped, and runs again', async () => {
      const fail = async (_req, res) => {
        write(res, 'debit');
        res.write('half a body');
        throw new Error('No such product');
      };
      const send = await start(express().post('/', wrap(styled(fail)), asStatus(404)));
      for (const _ of [1, 2])
        expect(await send()).toMatchObject({ status: 404, text: 'No such product', replayed: false });
      expect(await written()).toEqual([]);
    });
  });

  test('a key is freed when the handler that a timeout answered for has failed', async () => {
    const hold = gate();
    const handler = order().mockImplementationOnce((_req, res) => hold.pass().then(() => res.send('late')));
    const timeout = (_req, res, next) =>
      next(void hold.reached.then(() => handler.mock.calls.length === 1 && res.sendStatus(504)));
    const send = await start(
      express().post('/', vi.fn((_req, _res, next) => next()).mockImplementationOnce(timeout), wrap(handler)),
    );
    expect([(await send()).status, (await send()).status]).toEqual([504, 409]);
    hold.open();
    await expect.poll(async () => (await send()).status).toBe(201);
  });

  test("a handler's own 503 goes out at once, and frees the key when the handler returns", async () => {
    const hold = gate();
    const handler = order().mockImplementationOnce((_req, res) => hold.pass(res.sendStatus(503)));
    const send = await start(express().post('/', wrap(handler)));
    expect([(await send()).status, (await send()).status]).toEqual([503, 409]);
    hold.open();
    await expect.poll(async () => (await send()).status).toBe(201);
  });

  test.each([
    ['throws later', () => nextTurn().then(() => Promise.reject(new Error('The log is full'))), 'The log is full'],
    ['forgets to return', (res) => write(res, 'credit'), 'Is a `return` missing?'],
    ['rejects with nothing', () => Promise.reject(), 'without an error'],
  ])('a handler that writes, responds and %s commits nothing', async (_what, goOn, message) => {
    const handler = async (_req, res) => {
      write(res, 'debit');
      res.status(201).send('made');
      await goOn(res);
    };
    const send = await start(express().post('/', wrap(handler), asStatus(500)));
    expect([await send(), await written()]).toMatchObject([
      { status: 500, text: expect.stringContaining(message) },
      [],
    ]);
  });

  test('work that a handler starts after its response, and does not await, delays and undoes nothing', async () => {
    const email = gate();
    const handler = async (_req, res) => {
      write(res, 'debit');
      res.sendStatus(201);
      email.pass().catch(console.error);
    };
    const send = await start(express().post('/', wrap(handler)));
    expect([(await send()).status, (await written()).length]).toEqual([201, 1]);
  });

  test('a handler that writes may wait for its response to go out', async () => {
    const handler = async (_req, res) => {
      write(res, 'debit');
      await pipeline(Readable.from(['one ', 'two']), res);
    };
    const send = await start(express().post('/', wrap(handler)));
    expect([(await send()).text, (await send()).text, (await written()).length]).toEqual(['one two', 'one two', 1]);
  });

  test.each([
    ['a helper of earlier middleware', (_req, res) => res.ok('made')],
    ['req.res', (req) => req.res.status(201).send('made')],
    ['a callback', (_req, res) => void setTimeout(() => res.status(201).send(res.app.get('reply')))],
  ])("a response through %s is the handler's own", async (_how, respond) => {
    const addHelper = (_req, res, next) => next(void Object.assign(res, { ok: (text) => res.status(201).send(text) }));
    const handler = (req, res) => respond(req, res, write(res, 'debit'));
    const send = await start(express().set('reply', 'made').post('/', addHelper, wrap(handler)));
    await send();
    expect([await send(), (await written()).length]).toMatchObject([{ text: 'made', replayed: true }, 1]);
  });

  test('a handler that calls next() has the later response stored, but may not write', async () => {
    const handler = (req, res, next) => next(req.path === '/write' ? write(res, 'debit') : undefined);
    const send = await start(express().use(wrap(handler), order(), asStatus(500)));
    expect((await send()).text).toBe((await send()).text);
    const refused = await send({ path: '/write', headers: { 'idempotency-key': `${library.key}2` } });
    expect([refused.text, await written()]).toEqual([expect.stringContaining('not call next()'), []]);
  });

  test('as middleware, write names the wrapper', async () => {
    const send = await start(express().post('/', protect(), (_req, res) => write(res, 'debit'), asStatus(500)));
    expect((await send()).text).toContain('withIdempotency(handler, options)');
  });

  test('as middleware, a 503 leaves the key to its lease unless the handler says that it had no effect', async () => {
    const handler = vi.fn((_req, res) => res.sendStatus(503));
    handler.mockImplementationOnce((_req, res) => res.sendStatus(503, res.locals.idempotency.markNoEffect()));
    const send = await start(express().post('/', protect(), handler));
    expect([(await send()).status, (await send()).status, (await send()).status]).toEqual([503, 503, 409]);
    await library.database.endLeases();
    expect([(await send()).status, handler.mock.calls.length]).toEqual([503, 3]);
  });

  test.each(FORMS)('a handler that never responds to a client that left is given up, %s', async (_form, guarded) => {
    const timers = vi.spyOn(globalThis, 'setTimeout');
    const onOutcome = vi.fn();
    const client = new AbortController();
    const send = await start(
      express().post(
        '/',
        guarded(() => client.abort(), { onOutcome }),
      ),
    );
    await expect(send({ signal: client.signal })).rejects.toThrow('aborted');
    const giveUp = () => timers.mock.calls.find(([, delayMs]) => delayMs === 15 * 60_000)?.[0];
    await expect.poll(giveUp).toBeDefined();
    expect(onOutcome).not.toHaveBeenCalled();
    giveUp()();
    await expect.poll(() => onOutcome.mock.calls[0]?.[0].code).toBe('timed_out');
  });
});
