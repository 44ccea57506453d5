import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { packagePath } from '../../lib/shared/package-files.js';

// Each body is made outside the heap, so that only the library's own use of it counts.
const PROGRAM = `
  import { gzipSync } from 'node:zlib';
  import express from 'express';
  import { idempotency } from './lib/idempotency/adapters/express/index.js';
  import { sendRaw } from './test/support/http-request.js';

  const fill = (start, piece, count, end) =>
    Buffer.concat([Buffer.from(start), Buffer.alloc(count * piece.length, piece), Buffer.from(end)]);
  const FORM = { 'content-type': 'application/x-www-form-urlencoded' };
  const REQUESTS = {
    'a gzip of five million objects': [gzipSync(fill('[', '{},', 5e6, '{}]')), { 'content-encoding': 'gzip' }],
    '49 MB of JSON': [fill('"', 'x', 49e6, '"')],
    '49 MB of JSON in chunks': [fill('"', 'x', 49e6, '"'), { 'transfer-encoding': 'chunked' }],
    'the most objects': [fill('[', '{},', 374_000, '{}]')],
    'the most long numbers': [fill('[', '9007199254740993,', 749_000, '"€"]')],
    '6 MB of small records, as much as Lambda takes': [fill('[', '{"sku":"A-100","count":2,"price":1999},', 154_000, '0]')],
    'the longest string': [fill('"€', 'x', 16e6, '"')],
    'a long string beside a repeated member': [fill('{"a":1e400,"a":2,"b":"', 'x', 16e6, '"}')],
    'long numbers without commas': [fill('[', '1e999 ', 2.5e6, ']')],
    'a form of spaces': [fill('a=', '+', 16e6, ''), FORM],
  };

  const store = { put: async () => ({ kind: 'written' }) };
  const app = express().post('/', idempotency({ name: 'shop', tenant: 'global', store }), (_req, res) => res.end());
  const server = app.listen(0, '127.0.0.1', async () => {
    const statuses = {};
    for (const [name, [body, more]] of Object.entries(REQUESTS)) {
      const headers = { 'idempotency-key': 'k', 'content-type': 'application/json', connection: 'keep-alive', ...more };
      statuses[name] = (await sendRaw('http://127.0.0.1:' + server.address().port, { body, headers })).status;
    }
    process.stdout.write(JSON.stringify(statuses), () => process.exit());
  });
`;

test('no body exhausts a heap of 256 MB', async () => {
  const outfile = packagePath('.scratch/heavy-bodies.mjs');
  const stdin = { contents: PROGRAM, resolveDir: packagePath('.') };
  const external = ['*/dynamodb-store.js'];
  await build({ stdin, outfile, external, bundle: true, packages: 'external', platform: 'node', format: 'esm' });
  const { stdout } = await promisify(execFile)(process.execPath, ['--max-old-space-size=256', outfile]);
  expect(JSON.parse(stdout)).toEqual({
    'a gzip of five million objects': 413,
    '49 MB of JSON': 413,
    '49 MB of JSON in chunks': 413,
    'the most objects': 200,
    'the most long numbers': 200,
    '6 MB of small records, as much as Lambda takes': 200,
    'the longest string': 200,
    'a long string beside a repeated member': 200,
    'long numbers without commas': 200,
    'a form of spaces': 200,
  });
});
