import { Duration, Stack } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { ApiMapping, DomainName, HttpNoneAuthorizer } from 'aws-cdk-lib/aws-apigatewayv2';
import { HttpLambdaAuthorizer, HttpUserPoolAuthorizer } from 'aws-cdk-lib/aws-apigatewayv2-authorizers';
import { Certificate } from 'aws-cdk-lib/aws-certificatemanager';
import { UserPool } from 'aws-cdk-lib/aws-cognito';
import { SecurityGroup, SubnetType, Vpc } from 'aws-cdk-lib/aws-ec2';
import { AccountPrincipal, AccountRootPrincipal, OrganizationPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Code, Function as LambdaFunction, Runtime, Tracing } from 'aws-cdk-lib/aws-lambda';
import { describe, expect, test } from 'vitest';
import { FUNCTION_NAMES } from '../../lib/api/contract/definition.js';
import { KEY_TABLE_ACTIONS } from '../../lib/idempotency/internal.js';
import { IdempotencyTable, PaymentsApi } from '../../lib/infra/index.js';
import { functionIn, propertiesOf, resourcesOf, statementsOf } from '../support/policy.js';
import { ownStack, templateOf, violationsOf } from '../support/synth.js';

const env = { account: '111111111111', region: 'eu-west-1' };
const roleIn = (stack) => new Role(stack, 'Caller', { assumedBy: new AccountRootPrincipal() });
const actionsOf = (statements) => statements.flatMap(({ Action }) => Action);
const guardOf = (template) => propertiesOf(template, 'Custom::PaymentsDataGuard')[0];
const policyOf = (template, prefix) =>
  resourcesOf(template, 'AWS::IAM::Policy').find(([id]) => id.startsWith(prefix))[1].Properties.PolicyDocument
    .Statement;

function ordersFunction(stack) {
  const code = Code.fromInline('//');
  return new LambdaFunction(stack, 'Orders', {
    description: 'orders',
    runtime: Runtime.NODEJS_24_X,
    handler: 'i.h',
    code,
  });
}

describe('IdempotencyTable', () => {
  test("grant gives a function the table and the store's actions", () => {
    const stack = ownStack();
    const keys = new IdempotencyTable(stack, 'Keys');
    keys.grant(ordersFunction(stack));
    const metrics = Object.getOwnPropertyNames(IdempotencyTable.prototype).filter((name) => name.startsWith('metric'));
    for (const method of metrics) keys[method]().createAlarm(stack, method, { threshold: 1, evaluationPeriods: 1 });
    const template = templateOf(stack);
    const [[tableId, table]] = resourcesOf(template, 'AWS::DynamoDB::Table');
    expect(table).toMatchObject({
      DeletionPolicy: 'RetainExceptOnCreate',
      Properties: { TimeToLiveSpecification: { AttributeName: 'expiresAt', Enabled: true } },
    });
    expect(functionIn(template, 'orders').Environment.Variables).toEqual({ IDEMPOTENCY_TABLE_NAME: { Ref: tableId } });
    expect(statementsOf(template, 'orders')).toEqual([
      {
        Effect: 'Allow',
        Action: KEY_TABLE_ACTIONS.map((action) => `dynamodb:${action}`).sort(),
        Resource: { 'Fn::GetAtt': [tableId, 'Arn'] },
      },
    ]);
    expect(resourcesOf(template, 'AWS::CloudWatch::Alarm')).toHaveLength(5);
  });

  test('with an encryption key, grant also gives the key', () => {
    const stack = ownStack();
    new IdempotencyTable(stack, 'Keys', { encryptionKey: new Key(stack, 'Key') }).grant(ordersFunction(stack));
    const template = templateOf(stack);
    const { KMSMasterKeyId } = propertiesOf(template, 'AWS::DynamoDB::Table')[0].SSESpecification;
    expect(statementsOf(template, 'orders')).toContainEqual({
      Effect: 'Allow',
      Action: 'kms:Decrypt',
      Resource: KMSMasterKeyId,
    });
  });
});

describe("PaymentsApi in a company's app", () => {
  test('a VPC, tracing and a key from another stack reach every resource, with their permissions', () => {
    const shared = ownStack({ env });
    const stack = new Stack(shared.node.root, 'Payments', { env });
    const network = { vpcId: 'vpc-0123abcd', availabilityZones: ['eu-west-1a'], privateSubnetIds: ['subnet-0123abcd'] };
    const vpc = Vpc.fromVpcAttributes(stack, 'Vpc', { ...network, privateSubnetRouteTableIds: ['rtb-0123abcd'] });
    const functionProps = { vpc, tracing: Tracing.ACTIVE, memorySize: 2048, environment: { TEAM: 'billing' } };
    const encryptionKey = new Key(shared, 'Key', { enableKeyRotation: true });
    new PaymentsApi(stack, 'Api', { mode: 'live', functionProps, encryptionKey });
    expect(violationsOf(stack)).toEqual([]);

    const template = templateOf(stack);
    for (const name of [...FUNCTION_NAMES, 'deployGuard']) {
      expect(functionIn(template, name)).toMatchObject({
        MemorySize: 2048,
        VpcConfig: { SubnetIds: ['subnet-0123abcd'] },
        TracingConfig: { Mode: 'Active' },
        Environment: { Variables: { TEAM: 'billing' } },
      });
      expect(actionsOf(statementsOf(template, name))).toEqual(
        expect.arrayContaining(['ec2:CreateNetworkInterface', 'xray:PutTraceSegments', 'kms:Decrypt']),
      );
    }
    const [[groupId], ...otherGroups] = resourcesOf(template, 'AWS::EC2::SecurityGroup');
    expect(otherGroups).toEqual([]);
    for (const { VpcConfig } of propertiesOf(template, 'AWS::Lambda::Function')) {
      expect(VpcConfig.SecurityGroupIds).toEqual([{ 'Fn::GetAtt': [groupId, 'GroupId'] }]);
    }
    const keyArn = functionIn(template, 'createPayment').KmsKeyArn;
    const keyProperties = {
      'AWS::DynamoDB::Table': { SSESpecification: { KMSMasterKeyId: keyArn } },
      'AWS::Logs::LogGroup': { KmsKeyId: keyArn },
      'AWS::SQS::Queue': { KmsMasterKeyId: keyArn },
      'AWS::SNS::Topic': { KmsMasterKeyId: keyArn },
      'AWS::Events::EventBus': { KmsKeyIdentifier: keyArn },
    };
    for (const [type, expected] of Object.entries(keyProperties)) {
      for (const properties of propertiesOf(template, type)) expect(properties).toMatchObject(expected);
    }
    expect(actionsOf(policyOf(template, 'ApiOutboxRole'))).toContain('kms:GenerateDataKey');
    const [{ KeyPolicy }] = propertiesOf(templateOf(shared), 'AWS::KMS::Key');
    expect(KeyPolicy.Statement.flatMap(({ Principal }) => Principal.Service ?? []).sort()).toEqual([
      'cloudwatch.amazonaws.com',
      'events.amazonaws.com',
      'logs.eu-west-1.amazonaws.com',
    ]);
  });

  test.each([
    [undefined, 0],
    [{ subnetType: SubnetType.PRIVATE_ISOLATED }, 1],
  ])('only isolated subnets bring a warning: %j', (vpcSubnets, count) => {
    const stack = ownStack();
    const subnetConfiguration = ['PUBLIC', 'PRIVATE_WITH_EGRESS', 'PRIVATE_ISOLATED'].map((name) => ({
      name,
      subnetType: SubnetType[name],
    }));
    const vpc = new Vpc(stack, 'Vpc', { subnetConfiguration });
    new PaymentsApi(stack, 'Api', { mode: 'test', functionProps: { vpc, vpcSubnets } });
    expect(Annotations.fromStack(stack).findWarning('*', Match.stringLikeRegexp('isolated'))).toHaveLength(count);
  });

  test('an imported key, which CloudWatch may be unable to use, does not stand between an alarm and its topic', () => {
    const stack = ownStack();
    const encryptionKey = Key.fromKeyArn(
      stack,
      'Key',
      'arn:aws:kms:eu-west-1:111111111111:key/01234567-89ab-cdef-0123-456789abcdef',
    );
    new PaymentsApi(stack, 'Api', { mode: 'test', encryptionKey, functionProps: { applicationLogLevelV2: 'DEBUG' } });
    const template = templateOf(stack);
    expect(propertiesOf(template, 'AWS::SQS::Queue')[0].KmsMasterKeyId).toBe(encryptionKey.keyArn);
    expect(propertiesOf(template, 'AWS::SNS::Topic')[0]?.KmsMasterKeyId).toBeUndefined();
  });

  test("a VPC's own rules for outgoing traffic, or its own security groups, are kept", () => {
    const stack = ownStack();
    const vpc = new Vpc(stack, 'Vpc');
    const own = new SecurityGroup(stack, 'Own', { vpc });
    const groupsOf = (mode, props) =>
      new PaymentsApi(stack, mode, { mode, functionProps: { vpc, ...props } }).functions.reconcile.connections
        .securityGroups;
    expect(groupsOf('live', { securityGroups: [own] })[0]).toBe(own);
    expect(groupsOf('test', { allowAllOutbound: false })[0].allowAllOutbound).toBe(false);
  });

  test("CDK's usual custom domain works, with or without naming the stage, and so does reading the dashboard", () => {
    const stack = ownStack();
    const payments = new PaymentsApi(stack, 'Api', { mode: 'test' });
    const certificate = new Certificate(stack, 'Certificate', { domainName: 'pay.example.com' });
    const domainName = new DomainName(stack, 'Domain', { domainName: 'pay.example.com', certificate });
    new ApiMapping(stack, 'Root', { api: payments.api, domainName });
    new ApiMapping(stack, 'V1', { api: payments.api, domainName, stage: payments.stage, apiMappingKey: 'v1' });
    expect(payments.dashboard).toBe(payments.dashboard);
    const template = templateOf(stack);
    const [[stageId]] = resourcesOf(template, 'AWS::ApiGatewayV2::Stage');
    expect(resourcesOf(template, 'AWS::ApiGatewayV2::ApiMapping').map(([, mapping]) => mapping)).toMatchObject(
      Array(2).fill({ DependsOn: expect.arrayContaining([stageId]), Properties: { Stage: '$default' } }),
    );
    expect(resourcesOf(template, 'AWS::CloudWatch::Dashboard')).toHaveLength(1);
  });

  test('a Lambda authorizer guards every route but the webhook, and the gateway may invoke it', () => {
    const unasked = ownStack();
    const props = { mode: 'test', authorizer: new HttpLambdaAuthorizer('Own', ordersFunction(unasked)) };
    expect(() => new PaymentsApi(unasked, 'Api', props)).toThrow('who shares orders');

    const stack = ownStack();
    const authorizer = new HttpLambdaAuthorizer('Own', ordersFunction(stack));
    new PaymentsApi(stack, 'Api', { mode: 'test', authorizer, tenant: 'caller' });
    const template = templateOf(stack);
    const others = propertiesOf(template, 'AWS::ApiGatewayV2::Route').filter(
      ({ AuthorizationType, AuthorizationScopes }) => AuthorizationType !== 'CUSTOM' || AuthorizationScopes,
    );
    expect(others).toMatchObject([{ RouteKey: 'POST /webhooks/stripe' }]);
    expect(JSON.stringify(propertiesOf(template, 'AWS::Lambda::Permission'))).toContain('/authorizers/');
    expect(guardOf(template)).toMatchObject({ tenants: 'lambda', tenantsBefore: 'iam or jwtIssuer' });
  });

  test("a user pool's authorizer gets the scopes, and the guard watches its issuer", () => {
    const stack = ownStack({ env });
    const pool = UserPool.fromUserPoolId(stack, 'Pool', 'eu-west-1_abc');
    const authorizer = new HttpUserPoolAuthorizer('Users', pool);
    new PaymentsApi(stack, 'Api', { mode: 'test', authorizer, tenant: 'claim:client_id' });
    const template = templateOf(stack);
    expect(propertiesOf(template, 'AWS::ApiGatewayV2::Route')).toContainEqual(
      expect.objectContaining({ RouteKey: 'POST /payments/{id}/refunds', AuthorizationScopes: ['payments/refund'] }),
    );
    expect(guardOf(template).tenants).toBe(
      'jwt https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_abc claim:client_id',
    );
  });

  test.each([
    [{ mode: undefined }, 'mode must be'],
    [{ ttlSeconds: 3600 }, /no prop ttlSeconds.* ttl,/],
    [{ authorizer: new HttpNoneAuthorizer(), tenant: 'shared' }, 'anybody could move money'],
    [{ authorizer: new HttpNoneAuthorizer(), jwtIssuer: 'https://issuer.example' }, 'jwtIssuer must be left out'],
    [{ functionProps: { applicationLogLevelV2: 'WARN' } }, 'the alarms would see nothing'],
    [{ functionProps: { applicationLogLevel: 'ERROR' } }, 'the alarms would see nothing'],
    [{ functionProps: { timeout: Duration.minutes(1) } }, 'cannot set timeout'],
    [{ functionProps: { environment: { PAYMENTS_MODE: 'live' } } }, 'cannot set PAYMENTS_MODE'],
    [{ functionProps: { environment: { PAYMENTS_TENANT: 'shared' } } }, 'cannot set PAYMENTS_TENANT'],
  ])('bad props fail at synthesis: %#', (props, message) => {
    expect(() => new PaymentsApi(ownStack(), 'Api', { mode: 'test', ...props })).toThrow(message);
  });

  test('two environments in one account never share a webhook secret', () => {
    const staging = ownStack({ env });
    const add = (id, props, stackEnv = env) =>
      new PaymentsApi(new Stack(staging.node.root, id, { env: stackEnv }), 'Api', { mode: 'test', ...props });
    new PaymentsApi(staging, 'Api', { mode: 'test' });
    add('OtherAccount', {}, { ...env, account: '222222222222' });
    const named = add('Named', { secretPrefix: 'shop/dev@2' });
    const otherApp = ownStack({ env, stackName: 'OtherApp' });
    new PaymentsApi(otherApp, 'Payments', { mode: 'test' });
    expect(() => add('Dev', {})).toThrow(/would share the secret .* secretPrefix/);
    staging.node.root.node.tryRemoveChild('Dev');
    expect(() => add('Twin', { secretPrefix: 'shop/dev@2' })).toThrow('would share the secret shop/dev@2/');
    staging.node.root.node.tryRemoveChild('Twin');

    // Across apps, CloudFormation refuses the second parameter of one name.
    const claimOf = (stack) => propertiesOf(templateOf(stack), 'AWS::SSM::Parameter')[0].Name;
    expect(claimOf(otherApp)).toBe(claimOf(staging));
    expect(claimOf(Stack.of(named))).toMatch(/^\/[\w/-]+\/shop\.dev\.2$/);
  });
});

describe('grants', () => {
  test('grantInvoke does not allow refunds or redaction unless asked', () => {
    const stack = ownStack();
    new PaymentsApi(stack, 'Api', { mode: 'test' }).grantInvoke(roleIn(stack));
    expect(JSON.stringify(policyOf(templateOf(stack), 'Caller')).match(/\/POST[^"]+/g)).toEqual([
      '/POST/payments',
      '/POST/payments/*/cancel',
      '/POST/payments/*/capture',
    ]);
  });

  test.each([{ env }, {}])('grantInvoke refuses what could never call the API, in a stack with %j', (props) => {
    const stack = ownStack(props);
    const payments = new PaymentsApi(stack, 'Api', { mode: 'test' });
    const foreign = Role.fromRoleArn(stack, 'Foreign', 'arn:aws:iam::222222222222:role/checkout');
    for (const grantee of [foreign, new AccountPrincipal('222222222222'), new OrganizationPrincipal('o-0123456789')]) {
      expect(() => payments.grantInvoke(grantee)).toThrow('let the caller assume it');
    }
    const own = roleIn(stack);
    expect(() => payments.grantInvoke(own, ['payments/read'])).toThrow('scopes');
    const jwt = new PaymentsApi(stack, 'Jwt', {
      mode: 'live',
      jwtIssuer: 'https://issuer.example',
      jwtAudience: 'a',
      tenant: 'shared',
    });
    expect(() => jwt.grantInvoke(own)).toThrow('needs the IAM authorizer');
    expect(payments.grantInvoke(Role.fromRoleName(stack, 'Local', 'checkout')).success).toBe(true);
  });

  test("grantOperate lets a role work on payments, but not write keys or read the webhook's secret", () => {
    const stack = ownStack();
    new PaymentsApi(stack, 'Api', { mode: 'live' }).grantOperate(roleIn(stack));
    const statements = policyOf(templateOf(stack), 'Caller');
    const on = (name) => actionsOf(statements.filter(({ Resource }) => JSON.stringify(Resource).includes(name)));
    expect(on('ApiKeys')).toEqual(['dynamodb:Scan']);
    expect(on('ApiPayments')).toEqual(expect.arrayContaining(['dynamodb:PutItem', 'dynamodb:GetRecords']));
    expect([on('stripe-secret-key'), on('stripe-webhook-secret')]).toEqual([['secretsmanager:GetSecretValue'], []]);
  });
});
