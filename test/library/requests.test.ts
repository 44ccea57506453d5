import { spawnSync } from 'node:child_process';
import { deflateSync, gzipSync } from 'node:zlib';
import { build } from 'esbuild';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { requestOfEvent } from '../../lib/idempotency/adapters/lambda/http-event.js';
import { fingerprint } from '../../lib/idempotency/core/fingerprint.js';
import { fingerprintRequest } from '../../lib/idempotency/http/request-fingerprint.js';
import { parseExactJson, parseJson } from '../../lib/shared/json.js';
import { readKeyHeader } from '../../lib/shared/key-header.js';
import { packagePath } from '../../lib/shared/package-files.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import { codeOf, useLibrary } from '../support/library.js';

const library = useLibrary();
const SEEDED = { seed: 20270102, numRuns: 300 };

const base64 = (bytes, type = 'application/json') => ({
  request: { headers: { 'content-type': type } },
  overrides: { body: Buffer.from(bytes).toString('base64'), isBase64Encoded: true },
});
const body = (text, headers = {}) => ({ request: { body: text, headers } });
const at = (path, method = 'POST') => ({ request: { path, method } });
const form = (text) => body(text, { 'content-type': 'application/x-www-form-urlencoded' });
const packed = (bytes, coding = 'gzip', headers = {}) => ({
  ...base64(bytes),
  request: { headers: { 'content-encoding': coding, ...headers } },
});
const parts = (boundary, ...fields) => {
  const lines = fields.flatMap(([disposition, value]) => [
    `--${boundary}`,
    `Content-Disposition: form-data; ${disposition}`,
    '',
    value,
  ]);
  const bytes = Buffer.from([...lines, `--${boundary}--`, ''].join('\r\n'), 'latin1');
  return base64(bytes, `Multipart/Form-Data; boundary="${boundary}"`);
};
const TEXT = { 'content-type': 'text/plain' };

async function secondStatus(first, second) {
  const api = library.endpoint();
  await api.send(first.request, lambdaContext(), first.overrides);
  const response = await api.send(second.request, lambdaContext(), second.overrides);
  expect(api.runs).toHaveLength(1);
  return response.statusCode;
}

test.each([
  [
    'nested members reordered',
    body('{"x":{"a":1,"A":2,"b":[{"d":1,"c":2}]}}'),
    body('{"x":{"b":[{"c":2,"d":1}],"A":2,"a":1}}'),
  ],
  ['white space and CRLF', body('{"a":1}'), body('{\r\n\t"a" : 1\r\n}\r\n')],
  ['escapes', body('{"é":"/💳"}'), body('{"\\u00e9":"\\/\\ud83d\\udcb3"}')],
  ['a byte-order mark', body('{"a":1}'), body('\ufeff{"a":1}')],
  ['base64 transport', body('{"a":"é"}'), base64('\ufeff{"a":"é"}')],
  ['the spelling of numbers', body('[100,0.5,9007199254740993,0]'), body('[1e2,0.50,9007199254740993.0,-0]')],
  [
    "the media type's spelling",
    body('{"a":1,"b":2}'),
    body('{"b":2,"a":1}', { 'content-type': 'Application/Merge-Patch+JSON; charset=utf-8' }),
  ],
  ["the query's order and encoding", at('/a?x=1&y=a+b'), at('/a?y=a%20b&x=1')],
  ["a form's order and encoding", form('a=1&b=%C3%A9+x'), form('b=é%20x&a=1&')],
  [
    "a multipart body's boundary and order",
    parts('One', ['name="a"', '1'], ['name="b"', '2']),
    parts('Two', ['name="b"', '2'], ['name="a"', '1']),
  ],
  ["a form's two encodings", form('a=1'), parts('x', ['name="a"', '1'])],
  ['compression', body('{"a":1}'), packed(deflateSync(gzipSync('{ "a": 1 }')), 'X-Gzip, deflate')],
  ['compression that a gateway has undone', packed(gzipSync('{"a":1}')), packed('{ "a": 1 }')],
  ['nesting too deep to compare by value', body('['.repeat(50_000)), body('['.repeat(50_000))],
])('%s: the same request', async (_name, first, second) => {
  expect(await secondStatus(first, second)).toBe(201);
});

test.each([
  ['array items swapped', body('[1,2]'), body('[2,1]')],
  ['integers above 2^53', body('{"id":9007199254740992}'), body('{"id":9007199254740993}')],
  ['decimals past a double', body('[0.1]'), body('[0.10000000000000001]')],
  ['numbers past the range of a double', body('[1e400]'), body('[2e400]')],
  ['a number and its digits', body('[9007199254740993]'), body('["9007199254740993"]')],
  ['null and absence', body('{"a":null}'), body('{}')],
  ['a member named __proto__', body('{"__proto__":1}'), body('{"__proto__":2}')],
  ['a member named toJSON', body('{"toJSON":1}'), body('{"toJSON":2}')],
  ['another path', at('/a'), at('/b')],
  ['another query', at('/a?x=1'), at('/a?x=2')],
  ['repeated parameters swapped', at('/a?x=1&x=2'), at('/a?x=2&x=1')],
  ['a query that is not UTF-8', at('/a?x=%FE'), at('/a?x=%FF')],
  ['another method', at('/a'), at('/a', 'PATCH')],
  ['bytes', base64([0xfe], 'application/octet-stream'), base64([0xff], 'application/octet-stream')],
  ['bytes inside JSON', base64([0x22, 0xfe, 0x22]), base64([0x22, 0xff, 0x22])],
  ['a form and JSON', form('a=1'), body('{"a":"1"}')],
  ["a form's repeated field swapped", form('a=1&a=2'), form('a=2&a=1')],
  ['a form that is not UTF-8', form('a=%FE'), form('a=%25FE')],
  ['a form field named __proto__', form('__proto__=1'), form('__proto__=2')],
  ['JSON labelled as a form', form('{"a":"1+1"}'), form('{"a":"1 1"}')],
  ['a multipart field that is not UTF-8', parts('x', ['name="a"', '\xfe']), parts('x', ['name="a"', '\xff'])],
  ["a file's name", parts('x', ['name="a"; filename="1"', 'x']), parts('x', ['name="a"; filename="2"', 'x'])],
  ['malformed multipart bodies', base64('one', 'multipart/form-data'), base64('two', 'multipart/form-data')],
  ['an unknown compression', packed('one', 'lz4'), packed('two', 'lz4')],
  [
    'files that unpack past the limit',
    packed(gzipSync(`${' '.repeat(17e6)}1`), 'gzip', TEXT),
    packed(gzipSync(`1${' '.repeat(17e6)}`), 'gzip', TEXT),
  ],
  ['white space in text', body('{"a":1}', TEXT), body('{"a": 1}', TEXT)],
])('%s: a different request', async (_name, first, second) => {
  expect(await secondStatus(first, second)).toBe(422);
});

test('a parsed body that cannot be compared never runs', async () => {
  const api = library.endpoint();
  const send = (parsed) => api.send({}, lambdaContext(), { body: parsed });
  await expect(send(new FormData())).rejects.toThrow('cannot be compared');
  expect(codeOf(await send(JSON.parse('['.repeat(300) + ']'.repeat(300))))).toBe('413 request_too_large');
  expect([api.runs, library.faults.calls]).toEqual([[], []]);
});

describe('for any JSON', () => {
  const fingerprintOf = async (body) => (await fingerprintRequest(requestOfEvent({ ...httpEvent(), body }), [])).text;
  const reorder = (order) => (_name, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? order : -order)))
      : value;

  test('layout makes no difference, and nor does a body parser', async () => {
    const property = fc.asyncProperty(fc.dictionary(fc.string(), fc.jsonValue()), async (value) => {
      const expected = await fingerprintOf(JSON.stringify(value, reorder(1)));
      expect(await fingerprintOf(JSON.stringify(value, reorder(-1), 2))).toBe(expected);
      expect(await fingerprintOf(JSON.parse(JSON.stringify(value)))).toBe(expected);
    });
    await fc.assert(property, SEEDED);
  });

  test('two bodies share a fingerprint only if they are equal', async () => {
    // Few atoms, so that equal and nearly equal pairs come up often.
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 2 },
        fc.constantFrom(1, '1', '', null, 'null', '1,1'),
        fc.array(tie('value'), { maxLength: 2 }),
        fc.dictionary(fc.constantFrom('0', 'a', 'A'), tie('value'), { maxKeys: 2, noNullPrototype: true }),
      ),
    }));
    const property = fc.asyncProperty(value, value, async (a, b) => {
      const [textA, textB] = [a, b].map((each) => JSON.stringify(each, reorder(1)));
      expect((await fingerprintOf(textA)) === (await fingerprintOf(textB))).toBe(textA === textB);
    });
    await fc.assert(property, { ...SEEDED, numRuns: 3000 });
  });

  test('neighbouring integers differ at any size', async () => {
    const property = fc.asyncProperty(
      fc.bigInt(-(10n ** 30n), 10n ** 30n),
      async (id) => (await fingerprintOf(`{"id": ${id}}`)) !== (await fingerprintOf(`{"id": ${id + 1n}}`)),
    );
    await fc.assert(property, SEEDED);
  });

  test('the fast parser agrees with the exact one wherever a number is long', () => {
    const pieces = [
      ...'[]{},:"\\ -',
      '"a":',
      '"b":',
      '"__proto__":',
      '1',
      '1e400',
      '9007199254740993',
      '0.10000000000000001',
    ];
    const outcome = (parse, text) => {
      try {
        return fingerprint(parse(text));
      } catch (error) {
        return error.name;
      }
    };
    const agree = (text) => outcome(parseJson, text) === outcome(parseExactJson, text);
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom('1', '-9007199254740993', '1.50e2', '"\\\\"', '"\\":12345678901234567"', '"1e5"'),
        fc.array(tie('value'), { maxLength: 3 }).map((items) => `[${items}]`),
        fc
          .array(fc.tuple(fc.constantFrom('a', 'b', '0', '__proto__'), tie('value')), { maxLength: 3 })
          .map((members) => `{${members.map(([name, member]) => `"${name}":${member}`)}}`),
      ),
    }));
    const noise = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 6 });
    const property = fc.property(fc.oneof(value, noise), (text) => agree(`[1e400,${text}]`));
    fc.assert(property, { ...SEEDED, numRuns: 5000 });
  });

  test('a long string beside a long number is parsed in a heap that the exact parser overflows', async () => {
    const { outputFiles } = await build({
      entryPoints: [packagePath('lib/shared/json.ts')],
      bundle: true,
      platform: 'node',
      write: false,
    });
    const fitsIn32MB = (parser) => {
      const use = `${parser}('{"id":9007199254740993,"scan":"' + 'x'.repeat(4e6) + '"}')`;
      const input = `${outputFiles[0].text};${use}`;
      return spawnSync(process.execPath, ['--max-old-space-size=32'], { input }).status === 0;
    };
    expect([fitsIn32MB('parseJson'), fitsIn32MB('parseExactJson')]).toEqual([true, false]);
  });

  test('the exact parser accepts what JSON.parse does', () => {
    const accepts = (parse, text) => {
      try {
        parse(text);
        return true;
      } catch (error) {
        expect(error.name).toBe('SyntaxError');
        return false;
      }
    };
    const text = fc.string({ unit: fc.constantFrom(...'[]{},:"\\-+.e01 ', 'null'), maxLength: 6 });
    fc.assert(
      fc.property(text, (each) => accepts(parseExactJson, each) === accepts(JSON.parse, each)),
      { ...SEEDED, numRuns: 5000 },
    );
  });
});

describe('the key', () => {
  test.each([
    [undefined, '400 idempotency_key_missing', 'missing'],
    ['', '400 idempotency_key_invalid', 'empty'],
    ['""', '400 idempotency_key_invalid', 'empty'],
    ['k'.repeat(256), '400 idempotency_key_invalid', '256 characters'],
    ['ключ', '400 idempotency_key_invalid', 'printable ASCII'],
    ['a\tb', '400 idempotency_key_invalid', 'printable ASCII'],
    ['a,a', '400 idempotency_key_invalid', 'sent twice'],
    ['"a", "a"', '400 idempotency_key_invalid', 'sent twice'],
    ['"a', '400 idempotency_key_invalid', 'quote'],
  ])('%j is refused before any call', async (key, code, cause) => {
    const response = await library.endpoint().send({ key });
    expect([codeOf(response), library.faults.calls]).toEqual([code, []]);
    expect(JSON.parse(response.body)).toMatchObject({
      detail: expect.stringContaining(cause),
      retryable: false,
      status: 400,
    });
  });

  test("its quotes and its header's case do not count, and its own case does", async () => {
    const api = library.endpoint();
    const key = `${library.key}k`.padEnd(255, 'k');
    await api.send({ key });
    await api.send({ key: undefined, headers: { 'IDEMPOTENCY-KEY': ` "${key}" ` } });
    expect(api.runs).toHaveLength(1);
    await api.send({ key: key.toUpperCase() });
    expect(api.runs).toHaveLength(2);
  });

  test('any printable key survives quoting', () => {
    const property = fc.property(
      fc.string({ minLength: 1, maxLength: 255 }).filter((key) => key.trim()),
      (key) => {
        expect(readKeyHeader(JSON.stringify(key), 'Key')).toEqual({ key });
      },
    );
    fc.assert(property, SEEDED);
  });

  test.each(['GET', 'HEAD', 'OPTIONS'])('%s ignores it', async (method) => {
    const api = library.endpoint();
    await api.send({ method });
    await api.send({ method, key: 'a,a' });
    expect([api.runs.length, library.faults.calls]).toEqual([2, []]);
  });
});
