import { PutItemCommand } from '@aws-sdk/client-dynamodb';
import { describe, expect, test } from 'vitest';
import { requestOfEvent } from '../../lib/idempotency/adapters/lambda/http-event.js';
import { tenantFromAuthorizer } from '../../lib/idempotency/adapters/lambda/tenant.js';
import { format1Fingerprint } from '../../lib/idempotency/core/fingerprint.js';
import { keyId } from '../../lib/idempotency/core/record.js';
import { fingerprintRequest } from '../../lib/idempotency/http/request-fingerprint.js';
import { withLabels } from '../../lib/payments/domain/labels.js';
import { outsideRefundId, tenantHash } from '../../lib/payments/domain/model.js';
import { httpEvent } from '../../lib/testing/index.js';
import { useService } from '../support/service.js';
import stored from './format-1.json' with { type: 'json' };

// What users have stored depends on all that is pinned here. A failure calls for a migration, never for new values.

test('digests, tenants and labels are as format 1 made them', async () => {
  const fingerprintOf = async (request) => (await fingerprintRequest(requestOfEvent(httpEvent(request)), [])).text;
  const tenantOf = (authorizer) => tenantFromAuthorizer({ requestContext: { authorizer } });
  expect([
    keyId('http', 'aws:111122223333', 'order-1'),
    keyId('function:send-receipt', '', 'order-1'),
    await fingerprintOf({ path: '/a?b=c+d', body: '{"z":[9007199254740993,1.50,null],"a":"é"}' }),
    await fingerprintOf({ body: 'a=1', headers: { 'content-type': 'text/plain' } }),
    format1Fingerprint({ at: new Date(0), ids: new Set([1n]) }),
    tenantHash('live', 'aws:111122223333'),
    outsideRefundId('re_1', 1e12),
    tenantOf({ iam: { accountId: '1' } }),
    tenantOf({ iam: { cognitoIdentity: { identityId: 'c' } } }),
    tenantOf({ jwt: { claims: { iss: 'i', sub: 's' } } }),
    tenantOf({ principalId: 'p' }),
    Object.keys(withLabels({}, 'd', { tenant: 't', paymentId: 'p', id: 'r' })).join(),
  ]).toMatchInlineSnapshot(`
    [
      "Ic9e5WgYvG5Kq91As2yLy6YswKu3l9kEOoIGVrSQOvI",
      "pv6MaCcuGPi9KLvAjIFwdzRfdFv7vI1IEiRtjv0_7u4",
      "vSVgBsNSqTbTQwGHDvkpEr1zqTjr646jsy141DGKjL8",
      "FCqWA2P84xu-hJz5EUQaq97pGKSU1xnU6NpmG1Q-LGo",
      "eFHw1KcPmzUSzV6HVyqwpDehrLaGcg_J4f0SfTvaCa4",
      "cD9qolXlCv8Ji_z_fDXFGM",
      "re_00e8d4a51000f91afed6d1dc266af26d",
      "aws:1",
      "cognito:c",
      "jwt:["i","s"]",
      "principal:p",
      "idempotent_payments_deployment,idempotent_payments_tenant,idempotent_payments_payment,idempotent_payments_refund",
    ]
  `);
});

describe('tables of format 1', () => {
  const service = useService({ provider: 'sandbox' });

  test('replay their responses, finish their unfinished key, and take new refunds', async () => {
    for (const [TableName, items] of Object.entries(stored.tables)) {
      for (const item of items) {
        const Item = { ...item, ...(item.answer?.B && { answer: { B: Buffer.from(item.answer.B, 'base64') } }) };
        await service.database.client.send(new PutItemCommand({ TableName, Item }));
      }
    }
    const api = await service.startRunner();
    // A replay is the stored bytes, which lack the members that were added since.
    api.onResponse = undefined;
    const resend = ({ path, key, body }) => api.send('POST', path, { key, body });
    for (const request of stored.requests.filter(({ status }) => status < 500)) {
      expect(await resend(request)).toMatchObject({ status: request.status, text: request.text, replayed: true });
    }
    expect((await resend(stored.requests.at(-1))).status).toBe(201);
    const ledger = await service.database.items('idempotent-payments-sandbox');
    expect(ledger).toHaveLength(stored.tables['idempotent-payments-sandbox'].length);

    const paid = JSON.parse(stored.requests[0].text);
    expect((await api.refund(paid.id)).json.amount).toBe(1499);
    const { data } = (await api.get('/payments')).json;
    expect([data.length, data.at(-1)]).toMatchObject([
      4,
      { ...paid, amountCaptured: 1999, amountRefunded: 1999, succeededAt: paid.createdAt },
    ]);
  });
});
