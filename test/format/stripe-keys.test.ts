import { PutCommand } from '@aws-sdk/lib-dynamodb';
import { describe, expect, test } from 'vitest';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { TABLE_NAMES } from '../support/service.js';
import stored from './format-1-stripe.json' with { type: 'json' };

// What the release of format 1 stored, and what it had sent to Stripe, when it was stopped with keys unfinished.
const authorizer = { jwt: { claims: { iss: 'local', sub: 'local' } } };
const { deploymentId } = stored.tables.payments.find(({ pk }) => pk === 'local');

/** Puts the stored items in the tables, and lets Stripe get these of the requests. */
async function restore(service, requests) {
  service.pass(stored.writtenAtMs - Date.now());
  for (const [id, items] of Object.entries(stored.tables)) {
    for (const Item of items)
      await service.database.documents.send(new PutCommand({ TableName: TABLE_NAMES[`${id}Table`], Item }));
  }
  for (const { url, key, body } of requests.flatMap(({ arrived }) => arrived ?? [])) {
    const headers = { authorization: `Bearer ${service.ledger.secretKey}`, 'idempotency-key': key };
    service.ledger.begin({ method: 'POST', url, headers, body })();
  }
}

describe.each([
  ['while Stripe remembers their keys', MINUTE],
  ['after Stripe has forgotten their keys', 25 * HOUR],
])('unfinished keys of format 1, %s', (_name, ageMs) => {
  const service = useDeployment();

  test('end with one charge or refund each', async () => {
    await restore(service, stored.requests);
    service.pass(ageMs);

    const api = service.deploy({ deploymentId });
    // A replay is the stored bytes, which lack the members that were added since.
    const resend = ({ path, key, body, text }) =>
      api.send('POST', path, { key, body, authorizer, check: text && (() => {}) });
    const [finished, ...unfinished] = stored.requests;
    if (ageMs < HOUR) expect(await resend(finished)).toMatchObject({ text: finished.text, replayed: true });
    for (const request of unfinished) expect((await resend(request)).status, request.key).toBe(201);
    expect([service.ledger.charges.length, service.ledger.refunds.length, (await service.records()).length]).toEqual([
      5, 1, 6,
    ]);
    // Only the request that is no longer valid needs a search, because the others are sent exactly as they were.
    const searches = service.stripeReads().filter(({ operation }) => operation === 'GET /v1/payment_intents');
    if (ageMs < HOUR) expect(searches).toHaveLength(1);
  });
});

describe.each([
  ['finishes it', 201, 1],
  ['never does', 400, 0],
])(
  'a key of format 1 that got a 500, for a request that is no longer valid, when Stripe %s',
  (_name, status, charges) => {
    const service = useDeployment();

    test('gets no 400 while Stripe may still charge', async () => {
      const request = stored.requests.find(({ key }) => key === 'shillings-with-no-unit');
      service.ledger.serverErrors.push('later');
      await restore(service, [request]);
      service.pass(HOUR);
      const api = service.deploy({ deploymentId });
      const resend = () => api.pay(request.key, request.body, { authorizer });
      expect((await resend()).json).toMatchObject({ status: 503, outcome: 'unknown' });

      if (charges > 0) service.ledger.deferred.pop()(Date.now());
      service.pass(24 * HOUR);
      expect([(await resend()).status, service.ledger.charges.length]).toEqual([status, charges]);
    });
  },
);
