import { randomUUID } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import serverlessExpress from '@codegenie/serverless-express';
import cors from 'cors';
import multer from 'multer';
import serverlessHttp from 'serverless-http';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import { asStatus, EXPRESSES, order, protect, useExpress, wrap } from '../support/express-apps.js';
import { multipart } from '../support/http-request.js';

const { library, start } = useExpress();
const ORIGINS = ['https://a.example', 'https://b.example'];
const upload = (content) =>
  multipart([
    ['note', 'a'],
    ['scan', new File([content], 'a.txt')],
  ]);

describe.each(EXPRESSES)('%s', (_name, express) => {
  test("earlier middleware authenticates replays, and gives each response its own request's headers", async () => {
    const handler = order();
    const authenticate = (req, res, next) => {
      res.set('X-Request-Id', randomUUID()).cookie('visit', '1');
      res.locals.user = req.get('authorization');
      return res.locals.user === 'revoked' ? res.sendStatus(401) : next();
    };
    const guarded = protect({ tenant: (_req, res) => res.locals.user });
    const send = await start(
      express()
        .use(cors({ origin: ORIGINS }), authenticate)
        .post('/', guarded, handler),
    );
    const from = (origin, more) => send({ headers: { origin, authorization: 'ann' }, ...more });

    const [first, retry, other] = [
      await from(ORIGINS[0]),
      await from(ORIGINS[1]),
      await from(ORIGINS[1], { body: '1' }),
    ];
    expect([retry.text, other.status]).toEqual([first.text, 422]);
    expect([first, retry, other].map(({ headers }) => headers['access-control-allow-origin'])).toEqual([
      ORIGINS[0],
      ORIGINS[1],
      ORIGINS[1],
    ]);
    expect(retry.headers['x-request-id']).not.toBe(first.headers['x-request-id']);
    for (const { headers } of [first, retry]) expect(headers['set-cookie']).toEqual(['visit=1; Path=/']);
    expect((await from('https://c.example')).headers['access-control-allow-origin']).toBeUndefined();
    expect((await send({ headers: { authorization: 'revoked' } })).status).toBe(401);
  });

  test('a body parser may come before or after, and a body that it skips still counts', async () => {
    const handler = order();
    const parserFirst = await start(express().post('/', express.json(), protect(), handler));
    const parserLast = await start(express().post('/', protect(), express.json(), handler));
    const first = await parserLast();
    expect([JSON.parse(first.text).got, (await parserFirst()).text]).toEqual([{ a: 1 }, first.text]);

    const headers = { 'idempotency-key': randomUUID(), 'content-type': 'text/csv' };
    expect((await parserFirst({ headers, body: 'ann,1' })).status).toBe(201);
    expect((await parserFirst({ headers, body: 'ann,999' })).status).toBe(422);
    const empty = { 'idempotency-key': randomUUID(), 'transfer-encoding': 'chunked' };
    expect((await parserLast({ headers: empty, body: '' })).status).toBe(201);
  });

  test('uploads count by their content on either side of multer', async () => {
    const handler = order();
    const parserFirst = await start(express().post('/', multer().single('scan'), protect(), handler));
    const parserLast = await start(express().post('/', protect(), multer().single('scan'), handler));
    const first = await parserLast(await upload('one'));
    expect(String(handler.mock.calls[0][0].file.buffer)).toBe('one');
    expect((await parserFirst(await upload('one'))).text).toBe(first.text);
    expect((await parserFirst(await upload('two'))).status).toBe(422);
  });

  test('a wrapped handler that calls multer with disk storage saves its file and its write once', async () => {
    const dest = mkdtempSync(join(tmpdir(), 'uploads-'));
    onTestFinished(() => rmSync(dest, { recursive: true }));
    const handler = async (req, res) => {
      await promisify(multer({ dest }).single('scan'))(req, res);
      res.locals.idempotency.write({ Put: { TableName: 'things', Item: { pk: library.key } } });
      res.status(201).send(readFileSync(req.file.path));
    };
    const send = await start(express().post('/', wrap(handler)));
    const responses = [
      await send(await upload('one')),
      await send(await upload('one')),
      await send(await upload('two')),
    ];
    expect(responses).toMatchObject([{ text: 'one' }, { text: 'one', replayed: true }, { status: 422 }]);
    expect(readdirSync(dest)).toHaveLength(1);
    expect(await library.database.items('things')).toContainEqual({ pk: library.key });
  });

  test('a body that earlier middleware has taken away is never taken as equal', async () => {
    const dest = mkdtempSync(join(tmpdir(), 'uploads-'));
    onTestFinished(() => rmSync(dest, { recursive: true }));
    const handler = order();
    const drain = (req, _res, next) => req.resume().on('end', next);
    const behind = (reader) =>
      start(express().use(express.raw()).post('/', reader, protect(), handler).use(asStatus(500)));
    for (const [reader, request] of [
      [multer({ dest }).any(), await upload('one')],
      [drain, await upload('one')],
      [drain, {}],
      [drain, { headers: { 'content-type': 'text/csv' } }],
    ]) {
      expect((await (await behind(reader))(request)).text).toContain('Put idempotency() before');
    }
    expect(handler).not.toHaveBeenCalled();
  });

  describe.each([
    ['serverless-http', serverlessHttp],
    ['serverless-express', (app) => serverlessExpress({ app })],
  ])('behind %s on Lambda', (_bridge, bridge) => {
    const senderOf = (app) => (body) => bridge(app)(httpEvent({ key: library.key, body }), lambdaContext());

    test.each([
      ['before', () => [express.json(), protect()]],
      ['after', () => [protect(), express.json()]],
    ])('the body counts with the parser %s the middleware', async (_where, middlewareOf) => {
      const handler = order();
      const send = senderOf(express().use(middlewareOf(), handler));
      const [first, retry, other] = [await send({ a: 1 }), await send({ a: 1 }), await send({ a: 2 })];
      expect([first.statusCode, JSON.parse(first.body).got]).toEqual([201, { a: 1 }]);
      expect([retry.body, other.statusCode, handler.mock.calls.length]).toEqual([first.body, 422, 1]);
    });

    test('a wrapped handler is replayed', async () => {
      const send = senderOf(express().use(express.json(), wrap(order())));
      const [first, retry] = [await send({ a: 1 }), await send({ a: 1 })];
      expect([first.statusCode, retry.body]).toEqual([201, first.body]);
    });

    test('a body that earlier middleware has dropped is an error', async () => {
      const dropBody = (req, _res, next) => next(void delete req.body);
      const send = senderOf(express().use(dropBody, protect(), order(), asStatus(500)));
      expect((await send({ a: 1 })).body).toContain('Put idempotency() before');
    });
  });

  test('a second idempotency() on one request says so', async () => {
    const send = await start(express().use(protect()).post('/', protect(), order()).use(asStatus(500)));
    expect((await send()).text).toContain('twice');
  });

  test('a client that leaves before its body is parsed does not make the handler run without it', async () => {
    const handler = order();
    const outcomes = [];
    let closed;
    const noteClose = (_req, res, next) => {
      closed ??= new Promise((resolve) => res.on('close', resolve));
      next();
    };
    const guarded = protect({ atMostOnce: true, onOutcome: ({ outcome }) => outcomes.push(outcome) });
    const send = await start(
      express()
        .use(express.urlencoded({ extended: false }))
        .post('/', noteClose, guarded, express.json(), handler),
    );
    const acquire = library.faults.inject('hold');
    const client = new AbortController();
    const first = send({ signal: client.signal });
    await acquire.hit;
    client.abort();
    await expect(first).rejects.toThrow('aborted');
    await closed;
    acquire.release();
    await expect.poll(() => outcomes).toEqual(['released']);
    expect([JSON.parse((await send()).text).got, handler.mock.calls.length]).toEqual([{ a: 1 }, 1]);
  });

  test.each([307, 308])('a request that middleware redirects with a %i runs where it is sent', async (status) => {
    const handler = order();
    const move = (req, res, next) => (req.path === '/old' ? res.redirect(status, '/new') : next());
    const { url } = await start(express().use(protect(), move).post('/new', handler));
    const follow = () => fetch(`${url}/old`, { method: 'POST', headers: { 'idempotency-key': library.key } });
    expect([(await follow()).status, handler.mock.calls.length]).toEqual([201, 1]);
  });

  test("an error that no route gave is not the key's response", async () => {
    const refuse = vi.fn((_req, _res, next) => next()).mockImplementationOnce((_req, res) => res.sendStatus(400));
    const send = await start(express().use(protect(), refuse).post('/', order()));
    expect((await send()).status).toBe(400);
    await library.database.endLeases();
    expect((await send()).status).toBe(201);
  });
});
