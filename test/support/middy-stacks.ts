import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { brotliDecompressSync } from 'node:zlib';
import { Logger } from '@aws-lambda-powertools/logger';
import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import { Metrics } from '@aws-lambda-powertools/metrics';
import { logMetrics } from '@aws-lambda-powertools/metrics/middleware';
import { ApiGatewayV2Envelope } from '@aws-lambda-powertools/parser/envelopes';
import { JSONStringified } from '@aws-lambda-powertools/parser/helpers';
import { parser } from '@aws-lambda-powertools/parser/middleware';
import { APIGatewayProxyEventV2Schema } from '@aws-lambda-powertools/parser/schemas';
import { Tracer } from '@aws-lambda-powertools/tracer';
import { captureLambdaHandler } from '@aws-lambda-powertools/tracer/middleware';
import { Ajv } from 'ajv';
import xray from 'aws-xray-sdk-core';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { idempotency, withIdempotency } from '../../lib/idempotency/index.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import { multipart } from './http-request.js';
import { codeOf, created, gate, replayOf, useLibrary } from './library.js';

export const MIDDY_PACKAGES = {
  middy: 'core',
  cors: 'http-cors',
  encoding: 'http-content-encoding',
  errorHandler: 'http-error-handler',
  formParser: 'http-urlencode-body-parser',
  headerNormalizer: 'http-header-normalizer',
  jsonParser: 'http-json-body-parser',
  multipartParser: 'http-multipart-body-parser',
  negotiation: 'http-content-negotiation',
  securityHeaders: 'http-security-headers',
  serializer: 'http-response-serializer',
  validator: 'validator',
};

/** Real middleware around the library. `load` imports one of Middy's packages, of the version under test. */
export function testMiddyStacks(load) {
  const library = useLibrary();
  const m = {};
  beforeAll(async () => {
    for (const [name, packageName] of Object.entries(MIDDY_PACKAGES))
      m[name] = (await load(`@middy/${packageName}`)).default;
  });
  const send = (handler, request = {}, context = lambdaContext()) =>
    handler(httpEvent({ key: library.key, body: { sku: 'beans' }, ...request }), context);
  const wrapped = (middleware, handle) => m.middy().use(middleware).handler(withIdempotency(handle));
  const first = (middleware, handle) => m.middy().use(idempotency()).use(middleware).handler(handle);
  const last = (middleware, handle) => m.middy().use(middleware).use(idempotency()).handler(handle);
  const quietErrors = () => m.errorHandler({ logger: false });
  const json = () =>
    m.serializer({
      serializers: [{ regex: /json/, serializer: ({ body }) => JSON.stringify(body) }],
      defaultContentType: 'application/json',
    });

  describe.each([
    ['withIdempotency inside them', wrapped],
    ['idempotency() before them', first],
    ['idempotency() after them', last],
  ])('middleware that shapes responses, with %s', (_order, stack) => {
    test('a replay is the first response, serialized and with all its headers', async () => {
      const handle = vi.fn(() => ({ statusCode: 201, body: { id: randomUUID(), at: new Date() } }));
      const handler = stack([m.headerNormalizer(), m.securityHeaders(), json(), m.jsonParser()], handle);
      const response = await send(handler);
      expect([typeof response.body, Object.keys(response.headers).length > 10]).toEqual(['string', true]);
      expect(await send(handler)).toEqual(replayOf(response));
      expect(handle).toHaveBeenCalledOnce();
    });

    test('a response that a validator blocks is blocked again', async () => {
      const body = { type: 'object', properties: { passwordHash: false } };
      const responseSchema = new Ajv().compile({ type: 'object', properties: { body } });
      const handler = stack([quietErrors(), json(), m.validator({ responseSchema })], () => ({
        statusCode: 201,
        body: { passwordHash: 'secret' },
      }));
      const responses = [await send(handler), await send(handler)];
      expect(responses.map(({ statusCode }) => statusCode)).toEqual([500, 500]);
      expect(JSON.stringify(responses)).not.toContain('secret');
    });

    test.each([
      ['text', String],
      ['a Buffer', Buffer.from],
    ])('%s is replayed in the encoding that the retry accepts', async (_kind, toBody) => {
      const text = 'beans '.repeat(500);
      const negotiate = m.negotiation({
        parseCharsets: false,
        parseLanguages: false,
        parseMediaTypes: false,
        availableEncodings: ['br', 'identity'],
      });
      const handler = stack([negotiate, m.encoding()], () => ({ statusCode: 201, body: toBody(text) }));
      const accepting = (coding) => send(handler, { headers: { 'accept-encoding': coding } });
      const packed = await accepting('br');
      expect(String(brotliDecompressSync(Buffer.from(packed.body, 'base64')))).toBe(text);
      const plain = await accepting('identity');
      expect([String(plain.body), plain.headers['Content-Encoding']]).toEqual([text, undefined]);
      expect(await accepting('br')).toEqual(replayOf(packed));
    });

    test('forms count by value on either side of their parsers', async () => {
      const optional = { disableContentTypeError: true };
      const handle = vi.fn(created);
      const handler = stack([m.formParser(optional), m.multipartParser(optional)], handle);
      const form = (body) => ({ body, headers: { 'content-type': 'application/x-www-form-urlencoded' } });
      const upload = async (content) => {
        const { headers, body } = await multipart([['scan', new File([content], 'a.txt')]]);
        return { key: `${library.key} upload`, headers, body: String(body) };
      };
      const requests = [
        form('a=1&b=2'),
        form('b=2&a=1'),
        form('a=2'),
        await upload('1'),
        await upload('1'),
        await upload('2'),
      ];
      const statuses = [];
      for (const request of requests) statuses.push((await send(handler, request)).statusCode);
      expect([statuses, handle.mock.calls.length]).toEqual([[201, 201, 422, 201, 201, 422], 2]);
    });
  });

  test.each([
    [
      'text',
      { statusCode: 201, body: '{"passwordHash":"bcrypt"}' },
      { body: { not: { type: 'string', pattern: 'passwordHash' } } },
    ],
    ['a bare result', { passwordHash: 'bcrypt' }, { passwordHash: false }],
  ])(
    '%s that an earlier validator blocks is blocked again, and its work is not repeated',
    async (_kind, result, properties) => {
      const responseSchema = new Ajv().compile({ type: 'object', properties });
      const handle = vi.fn(() => Object.freeze(result));
      const handler = last([quietErrors(), m.validator({ responseSchema })], handle);
      const responses = [await send(handler), await send(handler)];
      expect([responses.map(({ statusCode }) => statusCode), handle.mock.calls.length]).toEqual([[500, 500], 1]);
      expect(JSON.stringify([responses, await library.keys()])).not.toContain('bcrypt');
    },
  );

  test.each([
    ['returns it', ({ response }) => ({ ...response, body: 'changed' })],
    ['assigns it', (request) => void Object.assign(request, { response: { ...request.response, body: 'changed' } })],
    ['awaits it', async (request) => void (await Object.assign(request.response, { body: 'changed' }))],
  ])('an earlier after hook that changes the response and %s has that replayed', async (_how, after) => {
    const handler = last([{ after }], created);
    const response = await send(handler);
    expect([response.body, 'then' in response, await send(handler)]).toEqual(['changed', false, replayOf(response)]);
  });

  describe('idempotency() and a timeout response', () => {
    const put = (name) => ({ Put: { TableName: 'things', Item: { pk: `${library.key} ${name}` } } });
    const written = async () => (await library.database.items('things')).filter(({ pk }) => pk.startsWith(library.key));
    const timingOut = (statusCode, handle) =>
      m
        .middy(handle, { timeoutEarlyInMillis: 59_900, timeoutEarlyResponse: () => ({ statusCode }) })
        .use(idempotency());
    const sendSlowly = (handler) => send(handler, {}, lambdaContext(60_000));

    test('between two writes it commits neither, and no retry runs beside the handler', async () => {
      const handler = timingOut(202, async (_event, { idempotency: { write } }) => {
        write(put('debit'));
        await gate().pass();
        write(put('credit'));
      });
      await expect(sendSlowly(handler)).rejects.toThrow('withIdempotency');
      expect([codeOf(await sendSlowly(handler)), await written()]).toEqual(['409 idempotency_key_in_use', []]);
    });

    test('a write that comes after it is refused, although the commit is still waiting for a step', async () => {
      const handler = timingOut(202, async (_event, { idempotency: { step, write } }, { signal }) => {
        await step('charge', () => once(signal, 'abort').then(() => setImmediate()));
        write(put('debit'));
        await gate().pass();
      });
      expect([(await sendSlowly(handler)).statusCode, await written()]).toEqual([202, []]);
    });

    test.each([408, 504])('a %i leaves the key to its lease', async (statusCode) => {
      const handler = timingOut(statusCode, () => gate().pass());
      expect([await sendSlowly(handler), codeOf(await sendSlowly(handler))]).toEqual([
        { statusCode },
        '409 idempotency_key_in_use',
      ]);
    });

    test('one that comes when no time is left is not stored', async () => {
      let remainingMs = 60_000;
      const timeoutEarlyResponse = () => {
        remainingMs = 5;
        return { statusCode: 202 };
      };
      const handler = m.middy(() => gate().pass(), { timeoutEarlyInMillis: 59_900, timeoutEarlyResponse });
      const context = { ...lambdaContext(), getRemainingTimeInMillis: () => remainingMs };
      expect(codeOf(await send(handler.use(idempotency()), {}, context))).toBe('503 timed_out');
    });

    test("writes that are the handler's last act are made, however long later hooks take", async () => {
      const handler = first([{ after: () => setImmediate() }], async (_event, { idempotency: { write } }) => {
        await setImmediate();
        write(put('debit'));
        write(put('credit'));
        return created();
      });
      expect([(await send(handler)).statusCode, (await written()).length]).toEqual([201, 2]);
    });
  });

  describe('idempotency() before middleware that ends the chain', () => {
    const isWritten = async () => (await library.database.items('things')).some(({ pk }) => pk === library.key);
    const writing = (respond) =>
      vi.fn((_event, { idempotency: { write } }) => {
        write({ Put: { TableName: 'things', Item: { pk: library.key } } });
        return respond();
      });

    test('an after hook that returns the response loses no write', async () => {
      const handle = writing(created);
      const handler = first([{ after: ({ response }) => ({ ...response, statusCode: 200 }) }], handle);
      const response = await send(handler);
      expect([response.statusCode, await isWritten()]).toEqual([200, true]);
      expect([await send(handler), handle.mock.calls.length]).toEqual([replayOf(response), 1]);
    });

    test.each([
      ['a before hook', { before: () => ({ statusCode: 401 }) }, 401],
      ['an error handler', { onError: () => ({ statusCode: 429 }) }, 429],
      ['a forgiving error handler', { onError: () => ({ statusCode: 200 }) }, 200],
    ])('%s that returns a response frees the key', async (_hook, middleware, statusCode) => {
      const failing = writing(() => Promise.reject());
      expect([await send(first([middleware], failing)), await isWritten()]).toEqual([{ statusCode }, false]);
      expect((await send(first([], created))).statusCode).toBe(201);
    });

    test('with no Lambda deadline, an error handler that throws does not hold the key for ever', async () => {
      const fail = () => Promise.reject(new Error('no'));
      const protect = idempotency({ leaseSeconds: 1 });
      await expect(send(m.middy(fail).use(protect).onError(fail), {}, {})).rejects.toThrow('no');
      const retry = async () => (await send(m.middy(created).use(protect), {}, {})).statusCode;
      await expect.poll(retry, { interval: 300 }).toBe(201);
    });
  });

  test('CORS headers reach errors, replays and rejections, for the origin that asks', async () => {
    const notFound = Object.assign(new Error('No such product'), { statusCode: 404 });
    const handle = vi.fn(created).mockRejectedValueOnce(notFound);
    const handler = wrapped([m.cors({ origins: ['https://a.example', 'https://b.example'] }), quietErrors()], handle);
    const from = async (origin, request) => {
      const { statusCode, headers } = await send(handler, { headers: { origin }, ...request });
      return `${statusCode} ${headers['Access-Control-Allow-Origin']}`;
    };
    expect(await from('https://a.example')).toBe('404 https://a.example');
    expect(await from('https://a.example')).toBe('201 https://a.example');
    expect(await from('https://b.example')).toBe('201 https://b.example');
    expect(await from('https://c.example')).toBe('201 undefined');
    expect(await from('https://b.example', { body: {} })).toBe('422 https://b.example');
    expect(await from('https://a.example', { key: '' })).toBe('400 https://a.example');
    expect(handle).toHaveBeenCalledTimes(2);
  });

  test("Middy's early timeout response between two writes commits both or neither", async () => {
    const hold = gate();
    const written = async () => (await library.database.items('things')).filter(({ pk }) => pk.startsWith(library.key));
    const transfer = withIdempotency(async (_event, { idempotency: { write } }, { signal }) => {
      write({ Put: { TableName: 'things', Item: { pk: `${library.key} debit` } } });
      await hold.pass();
      write({ Put: { TableName: 'things', Item: { pk: `${library.key} credit` } } });
      return { statusCode: 201, body: `aborted: ${signal.aborted}` };
    });
    const handler = m
      .middy({ timeoutEarlyInMillis: 59_900, timeoutEarlyResponse: () => ({ statusCode: 202 }) })
      .handler(transfer);
    expect(await send(handler, {}, lambdaContext(60_000))).toEqual({ statusCode: 202 });
    await hold.reached;
    expect([codeOf(await send(transfer)), await written()]).toEqual(['409 idempotency_key_in_use', []]);
    hold.open();
    await expect.poll(written).toHaveLength(2);
    expect(await send(transfer)).toEqual(replayOf({ statusCode: 201, body: 'aborted: true' }));
  });

  test('around a whole stack, whose errors it cannot see, withIdempotency replays but takes no write', async () => {
    const handle = vi.fn(created);
    const plain = withIdempotency(m.middy(handle).use(quietErrors()));
    expect([await send(plain), await send(plain)].at(-1)).toEqual(replayOf(handle.mock.results[0].value));
    const debit = (_event, { idempotency: { write } }) => write({ Put: { TableName: 'things', Item: { pk: 'a' } } });
    await expect(send(withIdempotency(m.middy(debit)), { key: randomUUID() })).rejects.toThrow('Put it inside');
  });

  describe.each([
    ['withIdempotency inside it', wrapped],
    ['idempotency() after it', last],
  ])('Powertools, with %s', (_order, stack) => {
    test("one caller's log keys are not on the next caller's lines", async () => {
      const logger = new Logger({ logLevel: 'SILENT' });
      const identify = {
        before: ({ event }) => void (event.headers.email && logger.appendKeys({ email: event.headers.email })),
      };
      const handler = stack([injectLambdaContext(logger, { resetKeys: true }), identify], created);
      const keysOfNextLine = () => logger.createAndPopulateLogItem(12, 'next', []).getAttributes();
      for (const request of [{}, {}, { body: {} }, { key: '' }]) {
        await send(handler, { headers: { email: 'alice@example.com' }, ...request });
        expect(keysOfNextLine()).not.toHaveProperty('email');
      }
      logger.appendKeys({ email: 'bob@example.com' });
      expect(keysOfNextLine()).toHaveProperty('email');
    });

    test("a replay's metrics are published in its own invocation", async () => {
      const metrics = new Metrics({ namespace: 'test' });
      const publish = vi.spyOn(metrics, 'publishStoredMetrics').mockReturnValue(metrics);
      const handler = stack([logMetrics(metrics)], created);
      await send(handler);
      await send(handler);
      expect(publish).toHaveBeenCalledTimes(2);
    });

    test("the tracer's subsegment is closed after a replay", async () => {
      vi.stubEnv('AWS_EXECUTION_ENV', 'AWS_Lambda_nodejs');
      onTestFinished(() => vi.stubEnv('AWS_EXECUTION_ENV', undefined));
      const tracer = new Tracer({ captureHTTPsRequests: false });
      const handler = stack([captureLambdaHandler(tracer)], created);
      // Never closed, so that nothing is sent to a daemon.
      const segment = new xray.Segment('test');
      await xray.getNamespace().runPromise(async () => {
        xray.setSegment(segment);
        await send(handler);
        await send(handler);
      });
      expect(segment.subsegments.map((each) => each.isClosed())).toEqual([true, true]);
    });

    test("an event that the parser has checked keeps its key, its caller and its body's value", async () => {
      const schema = APIGatewayProxyEventV2Schema.extend({ body: JSONStringified(z.object({ sku: z.string() })) });
      const handler = stack([parser({ schema })], created);
      const response = await send(handler);
      expect(await send(handler, { body: '{ "sku": "beans" }' })).toEqual(replayOf(response));
      expect((await send(handler, { body: { sku: 'tea' } })).statusCode).toBe(422);
      expect((await send(handler, { user: 'bob' })).body).not.toBe(response.body);
    });

    test("an event that the parser's envelope has replaced is refused with the remedy", async () => {
      const handler = stack(
        [parser({ schema: JSONStringified(z.object({})), envelope: ApiGatewayV2Envelope })],
        created,
      );
      await expect(send(handler)).rejects.toThrow('without an envelope');
    });
  });
}
