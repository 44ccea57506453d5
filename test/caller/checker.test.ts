import { randomUUID } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { countIn } from '../../lib/tools/checker/bodies.js';
import { httpEndpoint } from '../../lib/tools/checker/http-endpoint.js';
import { probe } from '../../lib/tools/checker/probe.js';
import { judge } from '../../lib/tools/checker/rules.js';
import { useService } from '../support/service.js';
import { cli } from './run-cli.js';
import { serve, serveInTurn } from './scripted-server.js';

/** A small endpoint that keeps the contract, but for one flaw. `GET /effects` counts its runs. */
function endpointWith(flaw) {
  const entries = new Map();
  let effects = 0;
  const reject = (status, headers) => [status, flaw === 'plainErrors' ? {} : { code: 'rejected' }, headers];
  const run = () => {
    effects += flaw === 'twoRowsPerRun' ? 2 : 1;
    return { id: flaw === 'constantResponses' ? 1 : randomUUID(), livemode: flaw === 'live' };
  };
  const sorted = (_name, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;

  return async (request) => {
    if (request.url === '/effects') return [200, { count: effects }];
    if (request.key === undefined) return flaw === 'keyOptional' ? [201, run()] : reject(400);
    const unquoted = request.key.replaceAll('"', '');
    if (flaw !== 'anyKey' && (unquoted === '' || unquoted.length > 255)) return reject(400);
    const key = { quotesCount: request.key, oneKeyForAll: 'all' }[flaw] ?? unquoted;
    const fingerprint = flaw === 'comparesBytes' ? request.body : JSON.stringify(JSON.parse(request.body), sorted);
    const entry = entries.get(key);

    if (entry && entry.fingerprint !== fingerprint && flaw !== 'ignoresBody') {
      if (flaw === 'forgetsOnReuse') entries.delete(key);
      if (flaw === 'runsBeforeComparing') run();
      return reject(flaw === 'reuseIs400' ? 400 : 422);
    }
    if (entry?.result && flaw !== 'runsAgain') {
      if (flaw === 'runsOnReplay') run();
      const body = JSON.stringify(entry.result, undefined, flaw === 'reformats' ? 1 : undefined);
      return [201, body, flaw === 'unmarked' ? {} : { 'idempotent-replayed': 'true' }];
    }
    if (entry && !entry.result && flaw !== 'noLock') {
      if (flaw === 'crashesOnDuplicate') return [500, { message: 'Internal Server Error' }];
      if (flaw === 'unavailableOnDuplicate') return reject(503);
      if (flaw !== 'waits' && flaw !== 'firstResultWins')
        return reject(409, flaw === 'noRetryAfter' ? {} : { 'retry-after': '1' });
      if (flaw === 'firstResultWins') run();
      return [201, await entry.ended];
    }
    const own = { fingerprint };
    entries.set(key, own);
    // The first key is never sent twice at once. Later ones wait long enough for a burst to overlap.
    own.ended = sleep(effects === 0 ? 0 : 300).then(run);
    own.result = await own.ended;
    return [201, own.result];
  };
}

const serveWith = (flaw) => serve(endpointWith(flaw));

/** The endpoint behind a gateway that throttles all but `limit` requests at a time. */
function serveThrottled(flaw, limit, status) {
  const respond = endpointWith(flaw);
  let running = 0;
  return serve(async (request) => {
    if (running >= limit) return [status, { message: 'Rate Exceeded.' }];
    running++;
    return respond(request).finally(() => running--);
  });
}

const checkCounting = ({ url }) => cli(['check', url, '--effects', `${url}/effects`, '--json']);

const rules = ({ findings }, result) =>
  findings.filter((finding) => finding.result === result).map(({ source, rule }) => `${source}: ${rule}`);

describe('against the service', () => {
  const service = useService();

  test('it passes, sends as many requests as it said, and makes two charges', async () => {
    const { code, stdout, stderr } = await cli(['check', `${service.api.url}/payments`]);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/^The IETF draft\n.*\nExtras.*Passed\.\n$/s)]);
    await expect
      .poll(() => `Sending ${service.api.logs().length} requests`)
      .toBe(/Sending \d+ requests/.exec(stderr)[0]);
    expect(service.ledger.charges).toHaveLength(2);
  });
});

test('a correct endpoint passes every rule, with a body from a file and headers of its own', async () => {
  const { url, requests } = await serveWith();
  const file = join(mkdtempSync(join(tmpdir(), 'check-')), 'body.json');
  writeFileSync(file, '\ufeff{\r\n"to": {"id": 9007199254740993, "name": "注文"}, "qty": 5\r\n}');
  const { code, json } = await cli(['check', url, '--body', `@${file}`, '--header', 'X-Api-Key: a:b', '--json']);
  expect([code, rules(json, 'pass').length]).toEqual([0, 13]);
  expect(
    requests.filter(({ headers, body }) => headers['x-api-key'] === 'a:b' && body.includes('9007199254740993')).length,
  ).toBeGreaterThanOrEqual(19);
});

test.each([
  ['runsAgain', 'ietf: A retry gets the first response'],
  ['ignoresBody', 'ietf: The key with another body gets 422'],
  ['reuseIs400', 'ietf: The key with another body gets 422'],
  ['noLock', 'ietf: Duplicates at once get one response, or 409'],
  ['crashesOnDuplicate', 'ietf: Duplicates at once get one response, or 409'],
  ['unavailableOnDuplicate', 'ietf: Duplicates at once get one response, or 409'],
  ['keyOptional', 'ietf: A missing key gets 400'],
  ['oneKeyForAll', 'ietf: A new key is a new request'],
  ['reformats', 'extra: A replay is the same bytes'],
  ['unmarked', 'extra: Only a replay says Idempotent-Replayed'],
  ['quotesCount', 'extra: A bare key is the same as a quoted one'],
  ['comparesBytes', 'extra: Reordered JSON is the same request'],
  ['forgetsOnReuse', 'extra: A rejected request changes nothing'],
  ['noRetryAfter', 'extra: A 409 has Retry-After'],
  ['anyKey', 'extra: An empty or overlong key gets 400'],
  ['plainErrors', 'extra: Errors are application/problem+json'],
])('%s fails "%s"', async (flaw, rule) => {
  const url = new URL((await serveWith(flaw)).url);
  const seen = await probe(httpEndpoint({ url, headers: new Headers(), authorization: {} }), '{"a":1,"b":2}');
  const failed = rules({ findings: judge(seen) }, 'FAIL');
  // Running again breaks every rule that compares two responses.
  expect(flaw === 'runsAgain' ? failed.slice(0, 1) : failed).toEqual([rule]);
});

test('--ietf-only forgives the extras, and responses that prove nothing are said to', async () => {
  const { url } = await serveWith('unmarked');
  expect([(await cli(['check', url])).code, (await cli(['check', url, '--ietf-only'])).code]).toEqual([1, 0]);
  const { json } = await cli(['check', (await serveWith('constantResponses')).url, '--json']);
  expect(rules(json, 'skip')).toContain('ietf: A new key is a new request');
});

test('it stops at a live response unless told to go on, and at a first request that fails', async () => {
  const live = await serveWith('live');
  expect(await cli(['check', live.url])).toMatchObject({ code: 1, stdout: expect.stringContaining('livemode: true') });
  expect(live.requests).toHaveLength(1);
  expect((await cli(['check', live.url, '--live'])).code).toBe(0);

  const closed = await serveInTurn([403, { message: 'Forbidden' }]);
  expect(await cli(['check', closed.url])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('403 {"message":"Forbidden"}'),
  });
  expect(closed.requests).toHaveLength(1);
});

describe('counting effects', () => {
  test.each([undefined, 'twoRowsPerRun', 'constantResponses'])(
    'a correct endpoint passes every rule (%s)',
    async (kind) => {
      const { code, json } = await checkCounting(await serveWith(kind));
      expect([code, json.effectsCounted, rules(json, 'pass').length]).toEqual([0, true, json.findings.length]);
    },
  );

  test.each([
    ['firstResultWins', 'ietf: Duplicates at once take effect once'],
    ['runsOnReplay', 'ietf: A retry has no effect'],
    ['runsOnReplay', 'extra: None of these requests has an effect'],
    ['runsBeforeComparing', 'ietf: A reused or missing key has no effect'],
  ])('%s passes on responses alone, with a warning, and fails "%s"', async (flaw, rule) => {
    const server = await serveWith(flaw);
    const blind = await cli(['check', server.url]);
    expect([blind.code, blind.stdout]).toEqual([0, expect.stringContaining('Effects were not counted.')]);
    const { code, json } = await checkCounting(server);
    expect([code, rules(json, 'FAIL')]).toEqual([1, expect.arrayContaining([rule])]);
  });

  test.each([
    ['7', 7],
    ['\ufeff7\r\n', 7],
    ['{"count":"7"}', 7],
    ['{"charges":0}', 0],
    ['{"count":7,"limit":9}', 7],
    ['{"charges":7,"refunds":9}', undefined],
    ['{"data":[7]}', undefined],
    ['[7]', undefined],
    ['-1', undefined],
    ['1.5', undefined],
    ['null', undefined],
    ['', undefined],
  ])('the count in %j is %s', (body, count) => expect(countIn(body)).toBe(count));

  test('a URL that gives no count costs no request, and a count that stands still stops the check', async () => {
    const server = await serveWith();
    const broken = await serveInTurn([404, '0']);
    const { code, stderr } = await cli(['check', server.url, '--effects', broken.url]);
    expect([code, stderr, server.requests]).toEqual([1, expect.stringContaining('must give a count'), []]);

    const constant = await serveInTurn([200, '0']);
    const stuck = await cli(['check', server.url, '--effects', constant.url]);
    expect([stuck.code, stuck.stdout]).toEqual([1, expect.stringContaining('did not rise')]);
  });

  test("credentials go to the count only on the endpoint's own origin", async () => {
    const server = await serveWith();
    const elsewhere = await serveInTurn([200, '0']);
    for (const { url } of [elsewhere, server]) {
      await cli(['check', server.url, '--effects', `${url}/effects`, '--token', 'secret', '--header', 'X-Key: secret']);
    }
    expect(JSON.stringify(elsewhere.requests)).not.toContain('secret');
    expect(server.requests.at(-1)).toMatchObject({
      url: '/effects',
      headers: { authorization: 'Bearer secret', 'x-key': 'secret' },
    });
  });
});

describe('behind a gateway that throttles', () => {
  test.each([
    [undefined, 429],
    [undefined, 500],
    ['waits', 503],
  ])('a correct endpoint passes (%s, %i)', async (kind, status) => {
    const { code, json } = await checkCounting(await serveThrottled(kind, 4, status));
    expect([code, rules(json, 'FAIL')]).toEqual([0, []]);
  });

  test.each([
    [4, 503, 'the responses differ'],
    [1, 429, 'even two at once'],
  ])('a missing lock fails when %i at a time get through', async (limit, status, saw) => {
    const { code, json } = await cli(['check', (await serveThrottled('noLock', limit, status)).url, '--json']);
    expect([code, json.findings.filter(({ result }) => result === 'FAIL')]).toMatchObject([
      1,
      [{ rule: 'Duplicates at once get one response, or 409', saw: expect.stringContaining(saw) }],
    ]);
  });

  test('a throttled single request is sent again, unless it is the first and got 500', async () => {
    const respond = endpointWith();
    const flaky = await serve((request, index) => ([0, 2, 21].includes(index) ? [503] : respond(request)));
    expect((await cli(['check', flaky.url])).code).toBe(0);

    const crashing = await serveInTurn([500]);
    expect([(await cli(['check', crashing.url])).code, crashing.requests.length]).toEqual([1, 1]);
  });
});
