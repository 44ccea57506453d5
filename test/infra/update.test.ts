import { readFileSync } from 'node:fs';
import { describe, expect, inject, test } from 'vitest';
import { FUNCTION_NAMES, functionOf } from '../../lib/api/contract/definition.js';
import { functionIn, propertiesOf, resourcesOf } from '../support/policy.js';

// A change to one of these makes CloudFormation replace the resource, and lose its data, its URL or its subscribers.
const REPLACING = {
  'AWS::DynamoDB::Table': ['TableName', 'KeySchema', 'LocalSecondaryIndexes', 'StreamSpecification'],
  'AWS::ApiGatewayV2::Api': ['ProtocolType'],
  'AWS::ApiGatewayV2::Stage': ['ApiId', 'StageName'],
  'AWS::ApiGatewayV2::Route': ['ApiId', 'RouteKey'],
  'AWS::Logs::LogGroup': ['LogGroupName'],
  'AWS::Events::EventBus': ['Name'],
  'AWS::SNS::Topic': ['TopicName'],
  'AWS::SQS::Queue': ['QueueName'],
  'AWS::IAM::ManagedPolicy': ['Description', 'ManagedPolicyName'],
  'AWS::SSM::Parameter': ['Name'],
  'AWS::Pipes::Pipe': ['Name', 'Source'],
};

const MERGED = /^Api(capturePayment|cancelPayment|createRefund|listPayments|listRefunds|listAllRefunds|inspectKey)Logs/;
const current = inject('templates');

describe.each([
  ['0.1.0', 'sandbox'],
  ['0.1.0', 'live'],
  ['0.2.0', 'sandbox'],
  ['0.2.0', 'live'],
])("an update of version %s's %s stack", (version, mode) => {
  const before = JSON.parse(readFileSync(`test/infra/fixtures/${version}-${mode}.template.json`, 'utf8'));
  const after = current[mode];

  test('deletes and replaces nothing that holds data or has an address', () => {
    for (const [type, names] of Object.entries(REPLACING)) {
      const valuesOf = ({ Type, Properties = {} } = {}) => [Type, ...names.map((name) => Properties[name])];
      for (const [id, resource] of resourcesOf(before, type)) {
        // The logs of a function that is gone leave the stack, and stay in the account until they expire.
        if (MERGED.test(id)) expect(resource.DeletionPolicy, id).toMatch(/^Retain/);
        else expect(valuesOf(after.Resources[id]), id).toEqual(valuesOf(resource));
      }
    }
  });

  test('moves a route only to a new function, and only once the gateway may invoke it', () => {
    for (const [id] of resourcesOf(before, 'AWS::ApiGatewayV2::Route')) {
      const functionId = functionBehind(after, id);
      if (functionId !== functionBehind(before, id)) expect(before.Resources[functionId], id).toBeUndefined();
      const { DependsOn, Properties } = after.Resources[id];
      const [permission] = DependsOn.map((each) => after.Resources[each].Properties).filter(
        ({ SourceArn }) => SourceArn,
      );
      expect(permission.FunctionName).toEqual({ 'Fn::GetAtt': [functionId, 'Arn'] });
      expect(['/*/*/*', `/*/*${Properties.RouteKey.split(' ')[1]}`]).toContain(
        permission.SourceArn['Fn::Join'][1].at(-1),
      );
    }
  });

  test('keeps every index as it is, and adds at most one to a table', () => {
    for (const [id, { Properties }] of resourcesOf(before, 'AWS::DynamoDB::Table')) {
      const [old, now] = [Properties, after.Resources[id].Properties].map(
        (table) => table.GlobalSecondaryIndexes ?? [],
      );
      expect(now.slice(0, old.length)).toEqual(old);
      expect(now.length - old.length).toBeLessThanOrEqual(1);
    }
  });

  test("keeps the functions' settings: the deployment's id, the tables and the names of the secrets", () => {
    for (const { Description, Environment } of propertiesOf(before, 'AWS::Lambda::Function')) {
      expect(functionIn(after, functionOf(Description)).Environment ?? {}).toMatchObject(Environment ?? {});
    }
  });
});

test('with tenant "caller" a JWT stack keeps its tenants, and nothing changes before the guard agrees', () => {
  const template = current.jwt;
  const [[guardId, { Properties }]] = resourcesOf(template, 'Custom::PaymentsDataGuard');
  // The words that version 0.2.0 gave such a stack.
  expect(Properties).toMatchObject({ tenants: 'jwt https://issuer.example', tenantsBefore: Properties.tenants });
  expect(JSON.stringify(template)).not.toContain('PAYMENTS_TENANT');
  const waiting = Object.values(template.Resources).filter(
    ({ Type, Properties }) => /::(Route|Authorizer)$/.test(Type) || FUNCTION_NAMES.includes(Properties?.Description),
  );
  for (const { Type, DependsOn } of waiting) expect(DependsOn, Type).toContain(guardId);
});

function functionBehind({ Resources }, routeId) {
  const integration = Resources[Resources[routeId].Properties.Target['Fn::Join'][1][1].Ref];
  return integration.Properties.IntegrationUri['Fn::GetAtt'][0];
}
