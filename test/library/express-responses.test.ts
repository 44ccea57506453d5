import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import compression from 'compression';
import { describe, expect, test, vi } from 'vitest';
import { OPEN_BODY_LIMIT_MS } from '../../lib/idempotency/http/response.js';
import { packagePath } from '../../lib/shared/package-files.js';
import { asStatus, EXPRESSES, FORMS, order, protect, useExpress, wrap } from '../support/express-apps.js';
import { gate } from '../support/library.js';

// A held response behaves like a real one.

const { library, start } = useExpress();

describe.each(EXPRESSES)('%s', (_name, express) => {
  describe.each(FORMS)('%s', (_form, guarded) => {
    const serve = (handler, ...later) => start(express().post('/', guarded(handler), ...later));

    test('writeHead and write send nothing before the commit', async () => {
      let socket;
      const send = await serve((req, res) => {
        socket = req.socket;
        res.writeHead(201, 'Made', { Link: ['</a>', '</b>'] }).flushHeaders();
        res.write('6f6e65', 'hex', () => res.end(' two'));
      });
      const commit = library.faults.inject('hold', { skip: 1 });
      const first = send();
      await commit.hit;
      expect(socket.bytesWritten).toBe(0);
      commit.release();
      for (const response of [await first, await send()]) {
        expect(response).toMatchObject({ status: 201, text: 'one two', headers: { link: '</a>, </b>' } });
      }
    });

    test('a response that has been sent says so, and a second one changes nothing', async () => {
      const seen = [];
      const send = await serve((_req, res) => {
        seen.push(res.headersSent, res.writableEnded);
        res.status(201).send('made');
        seen.push(res.headersSent, res.writableEnded);
        try {
          res.status(500).json({ error: 'twice' });
        } catch ({ code }) {
          seen.push(code);
        }
      });
      expect([await send(), await send()]).toMatchObject(Array(2).fill({ status: 201, text: 'made' }));
      expect(seen).toEqual([false, false, true, true, 'ERR_HTTP_HEADERS_SENT']);
    });

    test('an error after the response does not take it back, and reaches the error handler', async () => {
      const logged = vi.fn((error, _req, _res, next) => next(error));
      const respondThenThrow = (_req, res) => {
        res.status(201).send('made');
        throw new Error('The log is full');
      };
      const send = await serve(respondThenThrow, (error, req, res, next) => logged(error, req, res, next));
      expect(await send()).toMatchObject({ status: 201, text: 'made', replayed: false });
      await expect.poll(() => logged.mock.calls[0]?.[0].message).toBe('The log is full');
    });

    test('a handler that responds and then goes on working has its response stored', async () => {
      const send = await serve((_req, res) => gate().pass(res.sendStatus(202)));
      expect([await send(), await send()]).toMatchObject([{ status: 202 }, { status: 202, replayed: true }]);
    });

    test.each(['end', 'send'])('trailers beside res.%s go out once, and the response is replayed', async (method) => {
      const send = await serve((_req, res) => {
        res.set('Trailer', 'Digest').addTrailers({ Digest: 'abc' });
        res[method]('made');
      });
      expect([await send(), await send()]).toMatchObject([
        { text: 'made', trailers: { digest: 'abc' } },
        { text: 'made', replayed: true },
      ]);
    });

    test('a file is made once and replayed', async () => {
      const handler = vi.fn((_req, res) => res.sendFile('LICENSE', { root: packagePath('.') }));
      const send = await serve(handler);
      const bytes = readFileSync(packagePath('LICENSE'));
      expect([await send(), await send()]).toMatchObject([
        { status: 200, bytes },
        { bytes, replayed: true },
      ]);
      expect(handler).toHaveBeenCalledOnce();
    });

    test.each([
      ['a status that Node refuses', (res) => res.writeHead(42).end()],
      ['a status message that Node refuses', (res) => res.writeHead(201, 'a\nb').end()],
      ['a body that is no text', (res) => res.end({})],
    ])('%s goes to the error handler', async (_kind, respond) => {
      const send = await serve((_req, res) => respond(res), asStatus(500));
      expect((await send()).status).toBe(500);
    });

    test('a body that stays open gets an error, and what the handler sends later is ignored', async () => {
      vi.spyOn(console, 'error').mockImplementation(() => {});
      const timers = vi.spyOn(globalThis, 'setTimeout');
      const handler = vi.fn((_req, res) => {
        res.write('one');
        const [giveUp] = timers.mock.calls.findLast(([, delayMs]) => delayMs === OPEN_BODY_LIMIT_MS);
        giveUp();
        res.on('finish', () => res.end('late'));
      });
      const send = await serve(handler);
      expect((await send()).problem.detail).toContain('streamed');
      expect([(await send()).problem.code, handler.mock.calls.length]).toEqual(['idempotency_result_not_stored', 1]);
    });

    test('a request that takes no key may stream', async () => {
      const hold = gate();
      const stream = (_req, res) => {
        res.type('text/event-stream').write('data: 1\n\n');
        hold.pass().then(() => res.end());
      };
      const { url } = await start(express().get('/', guarded(stream)));
      const { value } = await (await fetch(url)).body.getReader().read();
      hold.open();
      expect(Buffer.from(value).toString()).toBe('data: 1\n\n');
    });
  });

  test.each([
    ['before the middleware', (packer) => [packer, protect(), order()]],
    ['after the middleware', (packer) => [protect(), packer, order()]],
    ['before the wrapper', (packer) => [packer, wrap(order())]],
  ])('compression may come %s', async (_side, handlersOf) => {
    const send = await start(express().post('/', handlersOf(compression({ threshold: 0 }))));
    const first = await send({ headers: { 'accept-encoding': 'gzip' } });
    expect(await send()).toMatchObject({ bytes: gunzipSync(first.bytes), replayed: true });
  });

  test('a response of 70 MB is not stored', async () => {
    vi.spyOn(console, 'error').mockImplementation(() => {});
    const app = express().set('etag', false);
    const send = await start(app.post('/', protect(), (_req, res) => res.send(Buffer.alloc(70e6))));
    const { code, detail } = (await send()).problem;
    expect([code, detail]).toEqual(['idempotency_result_not_stored', expect.stringContaining('67108864 bytes')]);
  });
});
