import { APIGatewayProxyEventV2Schema } from '@aws-lambda-powertools/parser/schemas';
import { describe, expect, test } from 'vitest';
import { withIdempotency } from '../../lib/idempotency/index.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import { codeOf, created, replayOf, useLibrary } from '../support/library.js';

const library = useLibrary();

const role = (accountId, session) => ({
  accountId,
  accessKey: `ASIA${session}`,
  userArn: `arn:aws:sts::${accountId}:assumed-role/checkout/${session}`,
  userId: `AROAEXAMPLE:${session}`,
});

const v2 = (keys, authorizer) => ({
  version: '2.0',
  rawPath: '/orders',
  rawQueryString: 'a=b%20c',
  headers: { 'idempotency-key': keys.join(','), 'content-type': 'application/json' },
  requestContext: { accountId: 'the-api-owner', http: { method: 'POST' }, authorizer },
  body: '{"a":1}',
});
const rest = (keys, context) => ({
  httpMethod: 'POST',
  path: '/orders',
  headers: { 'Idempotency-Key': keys.at(-1), 'Content-Type': 'application/json' },
  multiValueHeaders: { 'Idempotency-Key': keys, 'Content-Type': ['application/json'] },
  queryStringParameters: { a: 'b c' },
  multiValueQueryStringParameters: { a: ['b c'] },
  requestContext: { accountId: 'the-api-owner', identity: { accountId: null, cognitoIdentityId: null }, ...context },
  body: '{"a":1}',
});
const alb = (keys, isMultiValue) => ({
  httpMethod: 'POST',
  path: '/orders',
  ...(isMultiValue
    ? { multiValueHeaders: { 'idempotency-key': keys }, multiValueQueryStringParameters: { a: ['b%20c'] } }
    : {
        headers: { 'idempotency-key': keys.at(-1), 'x-amzn-oidc-identity': 'anyone' },
        queryStringParameters: { a: 'b%20c' },
      }),
  requestContext: { elb: { targetGroupArn: 'arn' } },
  body: btoa('{"a":1}'),
  isBase64Encoded: true,
});

const latticeV1 = (keys) => ({
  method: 'POST',
  raw_path: '/orders?a=b%20c',
  headers: { 'idempotency-key': keys.join(',') },
  query_string_parameters: { a: 'b c' },
  body: btoa('{"a":1}'),
  is_base64_encoded: true,
});
const latticeV2 = (keys, identity) => ({
  version: '2.0',
  method: 'POST',
  path: '/orders',
  headers: { 'idempotency-key': keys },
  queryStringParameters: { a: ['b c'] },
  requestContext: { serviceArn: 'arn:aws:vpc-lattice:eu-west-1:999:service/svc-1', identity },
  body: '{"a":1}',
});

describe.each([
  [
    'VPC Lattice, IAM',
    (keys, who, session) =>
      latticeV2(keys, { type: 'AWS_IAM', principal: role(who, session).userArn, sessionName: session }),
  ],
  [
    'HTTP API or function URL, IAM',
    (keys, who, session) => v2(keys, { iam: { ...role(who, session), cognitoIdentity: null } }),
  ],
  [
    'HTTP API, identity pool',
    (keys, who, session) => v2(keys, { iam: { ...role('1', session), cognitoIdentity: { identityId: who } } }),
  ],
  [
    'HTTP API, JWT subject',
    (keys, who, session) => v2(keys, { jwt: { claims: { iss: 'i', sub: who, jti: session } } }),
  ],
  ['HTTP API, JWT issuer', (keys, who) => v2(keys, { jwt: { claims: { iss: who, sub: 's' } } })],
  ['HTTP API, Lambda authorizer', (keys, who) => v2(keys, { lambda: { principalId: who } })],
  ['REST API, IAM', (keys, who, session) => rest(keys, { identity: role(who, session) })],
  [
    'REST API, identity pool',
    (keys, who, session) => rest(keys, { identity: { ...role('1', session), cognitoIdentityId: who } }),
  ],
  ['REST API, user pool', (keys, who) => rest(keys, { authorizer: { claims: { iss: 'i', sub: who } } })],
  ['REST API, Lambda authorizer', (keys, who) => rest(keys, { authorizer: { principalId: who } })],
])('%s', (_name, event) => {
  test('two sessions of one caller share a key, and two callers do not', async () => {
    const { handler, runs } = library.endpoint();
    const first = await handler(event([library.key], '111', 'one'), lambdaContext());
    const retry = await handler(event([library.key], '111', 'two'), lambdaContext());
    const other = await handler(event([library.key], '222', 'one'), lambdaContext());
    expect([retry.body, retry.headers['Idempotent-Replayed']]).toEqual([first.body, 'true']);
    expect(other.body).not.toBe(first.body);
    expect(runs).toHaveLength(2);
  });

  test('a key sent twice is refused', async () => {
    const response = await library.endpoint().handler(event(['a', 'b'], '111', 'one'), lambdaContext());
    expect(codeOf(response)).toBe('400 idempotency_key_invalid');
  });
});

test.each([
  ['an open HTTP API or function URL', v2(['k'])],
  ['a JWT with no subject', v2(['k'], { jwt: { claims: { iss: 'i' } } })],
  ['an open REST API', rest(['k'])],
  ['VPC Lattice with payload version 1', latticeV1(['k'])],
  ['VPC Lattice without IAM', latticeV2(['k'], { sourceVpcArn: 'arn:aws:ec2:eu-west-1:999:vpc/vpc-1' })],
  ['a load balancer', alb(['k'], false)],
])('behind %s nothing runs until the user names the tenant', async (_name, event) => {
  const { handler, runs } = library.endpoint();
  const response = await handler(event, lambdaContext());
  expect([codeOf(response), runs, library.faults.calls]).toEqual(['500 idempotency_tenant_unknown', [], []]);
  expect(response.body).toContain("tenant: 'global'");
});

test('one request is the same from every event source', async () => {
  const { handler, runs } = library.endpoint(created, { tenant: 'global' });
  const keys = [library.key];
  for (const event of [v2(keys), rest(keys), alb(keys, false), alb(keys, true), latticeV1(keys), latticeV2(keys)]) {
    expect((await handler(event, lambdaContext())).statusCode).toBe(201);
  }
  expect(runs).toHaveLength(1);
});

test('a body that middleware has decoded counts as text, though the event still calls it base64', async () => {
  const { send } = library.endpoint();
  const statuses = [];
  for (const amount of [1, 1, 2]) {
    statuses.push((await send({ body: { amount } }, lambdaContext(), { isBase64Encoded: true })).statusCode);
  }
  expect(statuses).toEqual([201, 201, 422]);
});

test('a handler that responds through a callback never runs', async () => {
  let runs = 0;
  const handler = withIdempotency((_event, _context, callback) => void setTimeout(callback, 0, null, ++runs));
  await expect(handler(httpEvent({ key: library.key }), lambdaContext(), () => {})).rejects.toThrow('callback');
  expect([runs, library.faults.calls]).toEqual([0, []]);
});

test('a load balancer with multi-value headers gets ours in that form', async () => {
  const { handler } = library.endpoint(() => ({ statusCode: 201, multiValueHeaders: { A: ['1', '2'] } }), {
    tenant: 'global',
  });
  await handler(alb([library.key], true), lambdaContext());
  expect(await handler(alb([library.key], true), lambdaContext())).toEqual({
    statusCode: 201,
    multiValueHeaders: { A: ['1', '2'], 'Idempotent-Replayed': ['true'] },
  });
  const rejection = await handler(alb(['a', 'b'], true), lambdaContext());
  expect(rejection).toMatchObject({
    isBase64Encoded: false,
    multiValueHeaders: { 'Content-Type': ['application/problem+json'] },
  });
  expect(rejection.headers).toBeUndefined();
});

test('the query still counts where a normalizer has added an empty multi-value one', async () => {
  const { handler } = library.endpoint(created, { tenant: 'global' });
  const withAmount = (amount) => ({
    ...alb([library.key], false),
    queryStringParameters: { amount },
    multiValueQueryStringParameters: {},
  });
  await handler(withAmount('5'), lambdaContext());
  expect((await handler(withAmount('500'), lambdaContext())).statusCode).toBe(422);
});

test.each([
  ['a queue', { Records: [{ body: '1' }] }, 'idempotent()'],
  ['a payload with a method and a path', { method: 'card', path: '/' }, 'idempotent()'],
  ['Lambda@Edge', { Records: [{ cf: { request: { method: 'POST', uri: '/' } } }] }, 'Protect the origin'],
  ['a WebSocket API', { requestContext: { connectionId: 'c', routeKey: 'order' }, body: '1' }, 'WebSocket'],
  ['a Bedrock agent', { httpMethod: 'POST', apiPath: '/orders', requestBody: { content: {} } }, 'Bedrock'],
  ["a REST API's authorizer", { ...rest(['k']), type: 'REQUEST', methodArn: 'arn' }, "authorizer's event"],
  ["an HTTP API's authorizer", { ...v2(['k']), type: 'REQUEST', routeArn: 'arn' }, "authorizer's event"],
])('an event from %s never runs, and the error says what to do', async (_name, event, remedy) => {
  const { handler, runs } = library.endpoint(created, { tenant: 'global', key: () => library.key });
  await expect(handler(event, lambdaContext())).rejects.toThrow(remedy);
  expect(runs).toEqual([]);
});

describe('in a shared table', () => {
  const sendAs = (api, functionName, host, requestContext) => {
    const event = httpEvent({ key: library.key, headers: { host } });
    return api.handler(
      { ...event, requestContext: { ...event.requestContext, ...requestContext } },
      { ...lambdaContext(), functionName },
    );
  };

  test.each([
    ['a renamed function', ['orders-v2', 'orders.example'], 201],
    ['a second hostname', ['orders', 'shop.example'], 201],
    ['another function on another host', ['invoices', 'invoices.example'], 422],
    ['another API under one custom domain', ['invoices', 'orders.example', { apiId: 'other' }], 422],
    ["another function on the API's other stage", ['orders-dev', 'orders.example', { stage: 'dev' }], 422],
  ])("%s never runs the request again, nor gets another service's response", async (_name, place, status) => {
    const api = library.endpoint();
    const first = await sendAs(api, 'orders', 'orders.example');
    const second = await sendAs(api, ...place);
    expect([second.statusCode, second.body === first.body, api.runs.length]).toEqual([status, status === 201, 1]);
  });

  test('a renamed function that is reached at another IP address replays', async () => {
    const api = library.endpoint();
    const loadBalancer = { domainName: undefined, elb: { targetGroupArn: 'arn' } };
    const first = await sendAs(api, 'orders', '10.0.0.1:8080', loadBalancer);
    expect(await sendAs(api, 'orders-v2', '10.0.0.2', loadBalancer)).toEqual(replayOf(first));
  });
});

test("the test kit's event passes Powertools' schema, and a handler may be called with no context", async () => {
  const event = APIGatewayProxyEventV2Schema.parse(httpEvent({ key: library.key, path: '/orders?a=1&a=2', body: {} }));
  expect(event.queryStringParameters).toEqual({ a: '1,2' });
  const handler = withIdempotency(created);
  const first = await handler(event);
  expect(await handler(event)).toEqual(replayOf(first));
});
