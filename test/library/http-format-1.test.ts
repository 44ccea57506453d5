import { PutItemCommand } from '@aws-sdk/client-dynamodb';
import middy from '@middy/core';
import multipartParser from '@middy/http-multipart-body-parser';
import formParser from '@middy/http-urlencode-body-parser';
import { beforeAll, expect, test } from 'vitest';
import { requestOfEvent, serviceMarksOf } from '../../lib/idempotency/adapters/lambda/http-event.js';
import { fingerprintRequest } from '../../lib/idempotency/http/request-fingerprint.js';
import { withIdempotency } from '../../lib/idempotency/index.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import stored from '../format/http-keys-1.json' with { type: 'json' };
import { setClock, useLibrary } from '../support/library.js';

// The fixture holds the keys that release 0.1.0 wrote for its requests. Each response's body is its operation's id.

const library = useLibrary();
const PARSERS = { form: formParser, multipart: multipartParser };

beforeAll(async () => {
  const { client, tableName: TableName } = library.database;
  // DynamoDB Local must not delete them as expired.
  for (const { expiresAt: _, ...Item } of stored.items) await client.send(new PutItemCommand({ TableName, Item }));
});

test.each(stored.requests)('a key of format 1 is the same operation: $key', async (request) => {
  const { key, headers, body, isBase64Encoded, parser, operationId } = request;
  setClock(stored.writtenAtMs + 60_000);
  let runs = 0;
  const handler = middy()
    .use(parser ? PARSERS[parser]() : [])
    .handler(
      withIdempotency((_event, { idempotency }) => {
        runs++;
        return { statusCode: 201, body: idempotency.operationId };
      }),
    );
  const send = (path) => handler({ ...httpEvent({ key, path, headers, body }), isBase64Encoded }, lambdaContext());

  expect((await send('/orders?a=other')).statusCode).toBe(422);
  for (const _ of [1, 2]) expect(await send('/orders?a=b+c')).toMatchObject({ statusCode: 201, body: operationId });
  expect(runs).toBe(key.startsWith('unfinished') ? 1 : 0);
});

test('the fingerprints of forms and the marks of services, which are stored, do not change', async () => {
  const headers = { host: 'orders.example', 'content-type': 'application/x-www-form-urlencoded' };
  const event = httpEvent({ headers, body: 'a=1&a=2&b=3' });
  const marks = serviceMarksOf(event, { functionName: 'orders' });
  expect((await fingerprintRequest(requestOfEvent(event), [], marks)).text).toMatchInlineSnapshot(
    `"sYlU1txqoBV6d4sH8Guh3Wadlq-Zy8kcFLhvkClSND4.XZqX5G.kq5eei"`,
  );
});
