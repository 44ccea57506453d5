import { type CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { DescribeTableCommand, type DynamoDBClient, ScanCommand, UpdateTableCommand } from '@aws-sdk/client-dynamodb';
import type { CloudFormationCustomResourceEvent } from 'aws-lambda';
import type { GuardProperties } from './properties.js';

export type GuardEvent = CloudFormationCustomResourceEvent<GuardProperties>;

export interface GuardClients {
  readonly dynamoDB: DynamoDBClient;
  readonly cloudFormation: CloudFormationClient;
}

/**
 * Stops a deploy that would change the tenants of stored data, and keeps the payments table's deletion protection on.
 * The template cannot set that protection itself: a failed first deploy could then not remove its table.
 */
export async function guardData(clients: GuardClients, event: GuardEvent): Promise<void> {
  const properties = event.ResourceProperties;
  switch (event.RequestType) {
    case 'Create':
      await checkTenants(clients, event, properties.tenantsBefore);
      return setProtection(clients, properties, 'on');
    case 'Update':
      await checkTenants(clients, event, event.OldResourceProperties.tenants);
      return setProtection(clients, properties, 'on');
    case 'Delete':
      // A table or its key may be gone already. A failure would leave the stack stuck, and protect nothing.
      return unprotectIfEmpty(clients, properties).catch(console.error);
  }
}

async function unprotectIfEmpty(clients: GuardClients, properties: GuardProperties): Promise<void> {
  if (!(await hasData(clients, properties))) await setProtection(clients, properties, 'off');
}

async function checkTenants(clients: GuardClients, event: GuardEvent, before: string): Promise<void> {
  const { tenants, accepted } = event.ResourceProperties;
  if (tenants === before || tenants === accepted) return;
  if (!(await hasData(clients, event.ResourceProperties))) return;
  // A rollback arrives as a change back to the earlier tenants. Refusing it would leave the stack stuck.
  const { Stacks = [] } = await clients.cloudFormation.send(new DescribeStacksCommand({ StackName: event.StackId }));
  if (Stacks[0]?.StackStatus?.includes('ROLLBACK')) return;
  throw new Error(
    `This deploy changes the tenants from "${before}" to "${tenants}". Callers would no longer see their payments, ` +
      'and a retry or a reused reference could charge again. Restore tenant, the authorizer and jwtIssuer. ' +
      `If you mean to change them, set acceptTenantChange to "${tenants}".`,
  );
}

async function hasData({ dynamoDB }: GuardClients, properties: GuardProperties): Promise<boolean> {
  const { keysTable, paymentsTable, paymentsIndex } = properties;
  const sources = [{ TableName: keysTable }, { TableName: paymentsTable, IndexName: paymentsIndex }];
  const scans = sources.map((source) => dynamoDB.send(new ScanCommand({ ...source, Limit: 1, Select: 'COUNT' })));
  return (await Promise.all(scans)).some(({ Count, LastEvaluatedKey }) => Count || LastEvaluatedKey);
}

async function setProtection({ dynamoDB }: GuardClients, properties: GuardProperties, to: 'on' | 'off') {
  const isOn = to === 'on';
  const TableName = properties.paymentsTable;
  const { Table } = await dynamoDB.send(new DescribeTableCommand({ TableName }));
  if (Boolean(Table?.DeletionProtectionEnabled) === isOn) return;
  await dynamoDB.send(new UpdateTableCommand({ TableName, DeletionProtectionEnabled: isOn }));
}
