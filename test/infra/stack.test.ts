import { readFileSync } from 'node:fs';
import { DescribeTableCommand, DescribeTimeToLiveCommand } from '@aws-sdk/client-dynamodb';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import Stripe from 'stripe';
import { describe, expect, inject, test, vi } from 'vitest';
import { FUNCTION_NAMES, functionOf } from '../../lib/api/contract/definition.js';
import { readEvent } from '../../lib/payments/providers/stripe/stripe-events.js';
import { document } from '../support/openapi.js';
import { deniedCalls, functionIn, propertiesOf, resourcesOf, statementsOf, tableIdIn } from '../support/policy.js';
import { useService } from '../support/service.js';
import { appWith, ownStack, templateOf, templateWith, violationsOf } from '../support/synth.js';

const { sandbox, stripe, live, jwt } = inject('templates');
const JWT = { jwtIssuer: 'https://issuer.example', jwtAudience: 'payments', tenant: 'shared' };

describe("cdk-nag and CDK's template validation", () => {
  test.each([{}, { mode: 'live', alarmEmail: 'ops@example.com', dashboard: 'true', ...JWT }])(
    'pass with %j, without a warning',
    (context) => expect(violationsOf(appWith(context).stack)).toEqual([]),
  );

  test('can fail', () => {
    vi.spyOn(console, 'error').mockImplementation(() => {});
    const stack = ownStack();
    new Bucket(stack, 'Unlogged');
    expect(() => violationsOf(stack)).toThrow(/AwsSolutions-S1|alidation/);
  });
});

test('each mode is its own stack, and only the sandbox has a sandbox', () => {
  expect([{}, { mode: 'live' }].map((context) => appWith(context).stack.stackName)).toEqual([
    'IdempotentPayments-sandbox',
    'IdempotentPayments-live',
  ]);
  expect([tableIdIn(sandbox, 'sandbox'), tableIdIn(stripe, 'sandbox')]).toEqual([expect.any(String), undefined]);
  expect(JSON.stringify(sandbox)).not.toContain('secretsmanager');
  expect(functionIn(stripe, 'createPayment').Environment.Variables).toMatchObject({
    PAYMENTS_MODE: 'test',
    STRIPE_SECRET_KEY_ID: 'idempotent-payments/test/stripe-secret-key',
  });
  expect(stripe.Outputs.Url.Value).toEqual({ 'Fn::GetAtt': [expect.any(String), 'ApiEndpoint'] });
});

test.each([
  [{ mode: 'stripe' }, 'mode must be one of'],
  [{ jwtIssuer: 'https://issuer.example' }, 'jwtAudience must be'],
  [{ ...JWT, jwtIssuer: 'issuer.example' }, 'jwtIssuer must be'],
  [{ ttlSeconds: '1d' }, 'ttlSeconds must be'],
  [{ shards: '0' }, 'shards must be'],
  [{ dashboard: 'no' }, 'dashboard must be true or false'],
  [{ tenant: 'Role' }, 'tenant must be shared, caller, role or claim:<name>'],
  [{ ...JWT, tenant: undefined }, /tenant must be set .* who shares orders.*"shared".*"caller"/],
  [{ tenant: 'caller' }, 'needs a JWT or Lambda authorizer'],
  [{ tenant: 'claim:org' }, 'needs a JWT or Lambda authorizer'],
  [{ ...JWT, tenant: 'role' }, 'needs the IAM authorizer'],
  [{ ...JWT, jwtAudience: [] }, 'jwtAudience must be'],
  [{ 'idempotent-payments': { prod: {} } }, 'idempotent-payments.prod must be one of'],
  [{ 'idempotent-payments': { live: { shard: 8 } } }, 'live.shard must be one of the settings'],
  [{ 'idempotent-payments': { sandbox: { shards: 8 } }, shards: '1' }, 'shards is 1, but'],
])('%j fails at synthesis', (context, message) => {
  expect(() => appWith(context)).toThrow(message);
});

test("a mode's settings in cdk.json reach its stack and no other", () => {
  const settings = {
    ...JWT,
    jwtAudience: ['web', 'back-office'],
    shards: 8,
    tenant: 'claim:org',
  };
  const context = { 'idempotent-payments': { live: { ...settings, terminationProtection: true } } };
  const { stack } = appWith({ ...context, mode: 'live', ttlSeconds: '60' });
  const template = templateOf(stack);
  expect(stack.terminationProtection).toBe(true);
  expect(functionIn(template, 'reconcile').Environment.Variables).toMatchObject({
    SHARDS: '8',
    PAYMENTS_TENANT: 'claim:org',
    IDEMPOTENCY_TTL_SECONDS: '60',
  });
  expect(propertiesOf(template, 'AWS::ApiGatewayV2::Authorizer')).toMatchObject([
    { JwtConfiguration: { Audience: ['web', 'back-office'] } },
  ]);
  expect(templateWith({ ...context, mode: 'test' })).toEqual(stripe);
});

test('a failed first deploy leaves nothing behind, and a later one loses no data', () => {
  expect(appWith({ mode: 'live' }).stack.terminationProtection).toBe(false);
  expect(JSON.stringify(live)).not.toMatch(/"DeletionPolicy":"Retain"|DeletionProtectionEnabled/);
  for (const table of ['keys', 'payments']) {
    expect(live.Resources[tableIdIn(live, table)]).toMatchObject({
      DeletionPolicy: 'RetainExceptOnCreate',
      UpdateReplacePolicy: 'Retain',
      Properties: { PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true } },
    });
  }
});

test('an idle stack pays for no dashboard, and for 14 metrics in alarms', () => {
  const metricCounts = propertiesOf(stripe, 'AWS::CloudWatch::Alarm').map(
    ({ Metrics }) => Metrics?.filter(({ MetricStat }) => MetricStat).length ?? 1,
  );
  expect(metricCounts.reduce((sum, count) => sum + count)).toBe(14);
  expect(resourcesOf(stripe, 'AWS::CloudWatch::Dashboard')).toEqual([]);
  expect(templateWith({ dashboard: true }).Outputs.Dashboard.Value.Ref).toMatch(/^ApiMonitoringDashboard/);
});

test('every route but the webhook is guarded, and under JWT refunds and redaction have scopes of their own', () => {
  const guards = (template) =>
    Object.fromEntries(
      propertiesOf(template, 'AWS::ApiGatewayV2::Route').map((route) => [
        route.RouteKey,
        [route.AuthorizationType, ...(route.AuthorizationScopes ?? [])].join(' '),
      ]),
    );
  expect(guards(jwt)).toEqual({
    'POST /payments': 'JWT payments/write',
    'GET /payments': 'JWT payments/read',
    'GET /payments/{id}': 'JWT payments/read',
    'POST /payments/{id}/capture': 'JWT payments/write',
    'POST /payments/{id}/cancel': 'JWT payments/write',
    'POST /payments/{id}/redact': 'JWT payments/redact',
    'POST /payments/{id}/refunds': 'JWT payments/refund',
    'GET /refunds': 'JWT payments/read',
    'GET /movements': 'JWT payments/read',
    'GET /payments/{id}/refunds': 'JWT payments/read',
    'GET /idempotency-key': 'JWT payments/read',
    'POST /webhooks/stripe': 'NONE',
  });
  expect(Object.values(guards(stripe)).sort()).toEqual([...Array(11).fill('AWS_IAM'), 'NONE']);
  expect(propertiesOf(stripe, 'AWS::ApiGatewayV2::Stage')).toMatchObject([
    { DefaultRouteSettings: { ThrottlingRateLimit: 1000 }, AccessLogSettings: {} },
  ]);
});

test('functions are arm64 on the newest runtime, and allowed no wildcard and no secret that they do not need', () => {
  for (const name of FUNCTION_NAMES) {
    expect(functionIn(stripe, name)).toMatchObject({ Architectures: ['arm64'], Runtime: 'nodejs26.x' });
    const policy = JSON.stringify(statementsOf(stripe, name));
    expect(policy).not.toContain('*');
    expect(policy.includes('Delete')).toBe(name === 'redactPayment');
    expect(/Scan|Update/.test(policy)).toBe(name === 'reconcile');
    expect(policy.includes('stripe-webhook-secret')).toBe(name === 'stripeWebhook');
    expect(policy.includes('stripe-secret-key')).toBe(!/^(read|redact)/.test(name));
  }
});

test('the check of calls against policies can fail', () => {
  const call = (name, operation, input) => ({
    operation,
    headers: { 'x-function': name },
    body: JSON.stringify({ TableName: 'idempotent-payments-payments', ...input }),
  });
  const calls = [
    call('getPayment', 'GetItem'),
    call('listRefunds', 'PutItem'),
    call('getPayment', 'Query', { IndexName: 'check' }),
  ];
  expect(deniedCalls(stripe, calls)).toHaveLength(2);
});

test('every alarm reaches the topic and has a section in the on-call guide', () => {
  const guide = readFileSync('docs/guides/on-call.md', 'utf8');
  const alarms = propertiesOf(stripe, 'AWS::CloudWatch::Alarm');
  const [[topicId]] = resourcesOf(stripe, 'AWS::SNS::Topic');
  expect(alarms).toHaveLength(11);
  for (const { AlarmActions, AlarmDescription } of alarms) {
    expect(AlarmActions).toEqual([{ Ref: topicId }]);
    expect(guide).toContain(`## ${/"(\w+)"/.exec(AlarmDescription)[1]}\n`);
  }
});

test('two stacks with one deploymentId do not share metrics, which would hide that one is silent', () => {
  const template = templateWith({ deploymentId: 'shop' });
  const { DEPLOYMENT_ID, METRICS_ID } = functionIn(template, 'reconcile').Environment.Variables;
  const alarm = propertiesOf(template, 'AWS::CloudWatch::Alarm').find(
    ({ MetricName }) => MetricName === 'ReconcilerLag',
  );
  expect([DEPLOYMENT_ID, alarm.Dimensions]).toEqual(['shop', [{ Name: 'Deployment', Value: METRICS_ID }]]);
  expect(JSON.stringify(METRICS_ID)).toContain('AWS::StackId');
});

test('every shard gets its own scheduled run, and unknown outcomes are settled every minute', () => {
  const runs = propertiesOf(templateWith({ shards: '7' }), 'AWS::Events::Rule').map(
    ({ ScheduleExpression, Targets }) => [ScheduleExpression, ...Targets.map(({ Input }) => JSON.parse(Input))],
  );
  expect(runs).toEqual([
    ['rate(15 minutes)', ...[0, 1, 2, 3, 4].map((shard) => ({ shard }))],
    ['rate(15 minutes)', { shard: 5 }, { shard: 6 }],
    ['rate(1 minute)', { task: 'settle' }],
  ]);
});

test('no policy grows with shards, and one permission covers every schedule', () => {
  const widest = templateWith({ mode: 'test', shards: 200 });
  for (const type of ['AWS::IAM::Policy', 'AWS::IAM::ManagedPolicy', 'AWS::Lambda::Permission']) {
    expect(propertiesOf(widest, type)).toEqual(propertiesOf(stripe, type));
  }
  const uuid = '01234567-89ab-cdef-0123-456789abcdef';
  const textOf = (value) =>
    value['Fn::Join'][1].map((part) => (part['Fn::Select'] ? uuid : (part.Ref ?? part))).join('');
  const { SourceArn } = propertiesOf(widest, 'AWS::Lambda::Permission').find(({ Principal }) =>
    /^events/.test(Principal),
  );
  const [, prefix] = /:rule\/(.{40,})\*$/.exec(textOf(SourceArn));
  const names = propertiesOf(widest, 'AWS::Events::Rule').map(({ Name }) => textOf(Name));
  expect(new Set(names.filter((name) => name.startsWith(prefix) && name.length <= 64)).size).toBe(41);
});

test('a stack has 8 functions, and fewer than 90 resources', () => {
  expect(resourcesOf(stripe, 'AWS::Lambda::Function')).toHaveLength(8);
  expect(Object.keys(stripe.Resources).length).toBeLessThan(90);
});

test("the deploy page's cdk.json synthesizes, and the API reads each of its webhook events", () => {
  const page = readFileSync('docs/guides/deploying.md', 'utf8');
  const { context } = JSON.parse(/```json\n(.+?)```/s.exec(page)[1]);
  expect(appWith({ ...context, mode: 'live' }).stack.terminationProtection).toBe(true);
  const kinds = page.match(/(?<=`)(payment_intent|refund|charge)\.[\w.]+(?=`)/g).map((type) => {
    const [payload, secret] = [JSON.stringify({ type, related_object: { id: 'id' } }), 'whsec_dummy'];
    const signature = Stripe.webhooks.generateTestHeaderString({ payload, secret });
    return readEvent(Buffer.from(payload), signature, [secret]).notice.objectKind;
  });
  expect(kinds).toEqual([...Array(6).fill('payment'), ...Array(3).fill('refund'), ...Array(3).fill('dispute')]);
});

describe('the local runner', () => {
  const service = useService({ provider: 'sandbox' });

  test.each(['keys', 'payments', 'sandbox'])("makes the template's %s table", async (id) => {
    const TableName = `idempotent-payments-${id}`;
    const { Table } = await service.database.client.send(new DescribeTableCommand({ TableName }));
    const { TimeToLiveDescription } = await service.database.client.send(new DescribeTimeToLiveCommand({ TableName }));
    const shapeOf = (table, timeToLive) => ({
      keys: table.KeySchema,
      attributes: new Set(table.AttributeDefinitions),
      indexes: new Set(
        table.GlobalSecondaryIndexes?.map(({ IndexName, KeySchema, Projection }) => ({
          IndexName,
          KeySchema,
          Projection,
        })),
      ),
      stream: table.StreamSpecification?.StreamViewType,
      timeToLive: timeToLive?.AttributeName,
    });
    const deployed = sandbox.Resources[tableIdIn(sandbox, id)].Properties;
    expect(shapeOf(Table, TimeToLiveDescription)).toEqual(shapeOf(deployed, deployed.TimeToLiveSpecification));
  });

  test("sends each of the template's routes to the same function, and documents just those", async () => {
    const routes = propertiesOf(sandbox, 'AWS::ApiGatewayV2::Route');
    for (const { RouteKey, Target } of routes) {
      const integration = sandbox.Resources[Target['Fn::Join'][1][1].Ref].Properties;
      const name = sandbox.Resources[integration.IntegrationUri['Fn::GetAtt'][0]].Properties.Description;
      const logged = service.api.logs().length;
      await service.api.send(...RouteKey.replace('{id}', 'x').split(' '));
      await expect.poll(() => functionOf(service.api.logs()[logged]?.function)).toBe(name);
    }
    const documented = Object.entries(document.paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
    );
    expect(documented.sort()).toEqual(routes.map(({ RouteKey }) => RouteKey).sort());
  });
});
