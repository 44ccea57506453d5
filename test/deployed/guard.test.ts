import { DeleteTableCommand, DescribeTableCommand } from '@aws-sdk/client-dynamodb';
import { DeleteCommand, PutCommand } from '@aws-sdk/lib-dynamodb';
import { afterEach, beforeAll, expect, inject, test } from 'vitest';
import { TABLES } from '../../lib/api/contract/definition.js';
import { ensureTable } from '../../lib/testing/internal.js';
import { deniedCalls, propertiesOf } from '../support/policy.js';
import { templateWith } from '../support/synth.js';
import { HOSTS, tableName, useCloud } from './cloud.js';

const { stripe: template } = inject('templates');
const cloud = useCloud(template);
const JWT = { jwtIssuer: 'https://issuer.example', jwtAudience: 'payments', tenant: 'caller' };
const PAYMENT = { pk: 'tenant#pay_1', sk: 'pay_1', id: 'pay_1', listShard: 'tenant#0' };
let guard, stackStatus, report;

beforeAll(() => {
  guard = cloud.start('deployGuard');
  cloud.services[HOSTS.cloudFormation] = () => ({
    status: 200,
    body: `<DescribeStacksResponse><DescribeStacksResult><Stacks><member><StackStatus>${stackStatus}</StackStatus></member></Stacks></DescribeStacksResult></DescribeStacksResponse>`,
  });
  cloud.services[HOSTS.stackResponses] = ({ method, headers }, body) => {
    report = { method, contentType: headers['content-type'], ...JSON.parse(body) };
    return { status: 200 };
  };
});

afterEach(async () => {
  const calls = cloud.database.faults.calls.splice(0).filter(({ headers }) => headers.host === HOSTS.dynamoDB);
  expect(
    deniedCalls(
      template,
      calls.map((call) => ({ ...call, headers: { 'x-function': 'deployGuard' } })),
    ),
  ).toEqual([]);
  cloud.database.faults.heal();
  for (const TableName of ['keys', 'payments'].map(tableName)) {
    for (const { pk, sk } of await cloud.database.items(TableName)) {
      await cloud.database.documents.send(new DeleteCommand({ TableName, Key: sk ? { pk, sk } : { pk } }));
    }
  }
});

const put = (table, Item) => cloud.database.documents.send(new PutCommand({ TableName: tableName(table), Item }));

async function isProtected() {
  const { Table } = await cloud.database.documents.send(new DescribeTableCommand({ TableName: tableName('payments') }));
  return Table.DeletionProtectionEnabled;
}

/** Sends the guard what CloudFormation would when the stack's settings go `from` one set `to` another. */
async function deploy(RequestType, { from, to = {}, status = 'UPDATE_IN_PROGRESS' } = {}) {
  const properties = (settings) => cloud.resolve(propertiesOf(templateWith(settings), 'Custom::PaymentsDataGuard')[0]);
  stackStatus = status;
  await guard({
    RequestType,
    ResponseURL: `https://${HOSTS.stackResponses}/signed`,
    StackId: 'stack',
    RequestId: 'request',
    LogicalResourceId: 'Guard',
    ResourceProperties: properties(to),
    OldResourceProperties: from && properties(from),
  });
  return report.Reason ?? report.Status;
}

test('a new table is protected, and loses that only if it is removed while it holds no payment', async () => {
  await deploy('Create', { to: { tenant: 'shared' }, status: 'CREATE_IN_PROGRESS' });
  expect(report).toEqual({
    method: 'PUT',
    contentType: undefined,
    Status: 'SUCCESS',
    StackId: 'stack',
    RequestId: 'request',
    LogicalResourceId: 'Guard',
    PhysicalResourceId: 'Guard',
  });
  expect(await isProtected()).toBe(true);

  await put('payments', { pk: 'reconciler#test', sk: 'cursor' });
  expect([await deploy('Delete'), await isProtected()]).toEqual(['SUCCESS', false]);

  await put('payments', PAYMENT);
  expect([await deploy('Create'), await deploy('Delete'), await isProtected()]).toEqual(['SUCCESS', 'SUCCESS', true]);
});

test.each([
  ['a new tenant rule', {}, { tenant: 'role' }],
  ['a forgotten tenant rule', { tenant: 'shared', acceptTenantChange: 'shared' }, { acceptTenantChange: 'shared' }],
  ['a forgotten issuer', JWT, {}],
  ['another issuer', JWT, { ...JWT, jwtIssuer: 'https://other.example' }],
  ['a tenant rule in the update from 0.1.0', undefined, { tenant: 'shared' }],
])('%s stops the deploy until the user accepts it', async (_name, from, to) => {
  const type = from ? 'Update' : 'Create';
  await put('payments', PAYMENT);
  const reason = await deploy(type, { from, to });
  expect(report.Status).toBe('FAILED');
  const [, acceptTenantChange] = /set acceptTenantChange to "(.+)"/.exec(reason);
  expect(await deploy(type, { from, to: { ...to, acceptTenantChange } })).toBe('SUCCESS');
});

test('an unfinished key is data too, but a rollback is never stopped', async () => {
  const change = { from: { tenant: 'role' }, to: {} };
  expect(await deploy('Update', change)).toBe('SUCCESS');
  await put('keys', { pk: 'unfinished' });
  expect(await deploy('Update', change)).toContain('from "iam role" to "iam"');
  expect(await deploy('Update', { ...change, status: 'UPDATE_ROLLBACK_IN_PROGRESS' })).toBe('SUCCESS');
});

test('changes that keep the tenants go through', async () => {
  await put('payments', PAYMENT);
  expect(await deploy('Update', { from: JWT, to: { ...JWT, jwtAudience: ['payments', 'other'] } })).toBe('SUCCESS');
  expect(await deploy('Update', { from: { tenant: 'shared' }, to: { ...JWT, tenant: 'shared' } })).toBe('SUCCESS');
});

test.each(['keys', 'payments'])('the stack can be deleted after its %s table was', async (id) => {
  await deploy('Delete');
  await cloud.database.client.send(new DeleteTableCommand({ TableName: tableName(id) }));
  const result = await deploy('Delete');
  await ensureTable(cloud.database.client, tableName(id), TABLES[id]);
  expect(result).toBe('SUCCESS');
});
