import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { DescribeTableCommand, DynamoDBClient, ScanCommand, UpdateTableCommand } from '@aws-sdk/client-dynamodb';
import type { CloudFormationCustomResourceEvent } from 'aws-lambda';

/** What the template tells the guard. */
export interface GuardProperties {
  readonly keysTable: string;
  readonly paymentsTable: string;
  /** An index that holds payments and none of the reconciler's own items. */
  readonly paymentsIndex: string;
  /** Who the tenants are after this deploy. */
  readonly tenants: string;
  /** Who they were, if the stack had data before it had a guard. */
  readonly tenantsBefore: string;
  /** The tenants that the user has agreed to change to. */
  readonly accepted?: string;
}

type GuardEvent = CloudFormationCustomResourceEvent<GuardProperties>;

// DynamoDB throttles a change of deletion protection that closely follows another, so the SDK must retry for a while.
const CLIENT_OPTIONS = { maxAttempts: 10, requestHandler: { requestTimeout: 5000, throwOnRequestTimeout: true } };
const dynamoDB = new DynamoDBClient(CLIENT_OPTIONS);
const cloudFormation = new CloudFormationClient(CLIENT_OPTIONS);

/**
 * Stops a deploy that would change the tenants of stored data, and keeps the payments table's deletion protection on.
 * The template cannot set that protection itself: a failed first deploy could then not remove its table.
 */
export async function guardHandler(event: GuardEvent): Promise<void> {
  // At a delete, a table or its key may be gone already. A failure would leave the stack stuck, and protect nothing.
  const work = event.RequestType === 'Delete' ? unprotectIfEmpty(event).catch(console.error) : checkAndProtect(event);
  const result = await work.then(
    () => ({ Status: 'SUCCESS' }),
    (error: Error) => ({ Status: 'FAILED', Reason: error.message }),
  );
  const { StackId, RequestId, LogicalResourceId, ResponseURL } = event;
  const report = { StackId, RequestId, LogicalResourceId, PhysicalResourceId: LogicalResourceId, ...result };
  // The URL is signed for a request with no Content-Type, and `fetch` adds one to a string.
  const response = await fetch(ResponseURL, { method: 'PUT', body: Buffer.from(JSON.stringify(report)) });
  // Lambda runs a failed invocation again.
  if (!response.ok) throw new Error(`CloudFormation's response URL returned ${response.status}.`);
}

async function unprotectIfEmpty(event: GuardEvent): Promise<void> {
  if (!(await hasData(event))) await setProtection(event, false);
}

async function checkAndProtect(event: GuardEvent): Promise<void> {
  const { tenants, tenantsBefore, accepted } = event.ResourceProperties;
  const before = event.RequestType === 'Update' ? event.OldResourceProperties.tenants : tenantsBefore;
  if (tenants !== before && tenants !== accepted && (await hasData(event)) && !(await isRollback(event))) {
    throw new Error(
      `This deploy changes the tenants from "${before}" to "${tenants}". Callers would no longer see their payments, ` +
        'and a retry or a reused reference could charge again. Restore tenant, the authorizer and jwtIssuer. ' +
        `If you mean to change them, set acceptTenantChange to "${tenants}".`,
    );
  }
  await setProtection(event, true);
}

/** A rollback arrives as a change back to the earlier tenants. Refusing it would leave the stack stuck. */
async function isRollback({ StackId }: GuardEvent): Promise<boolean> {
  const { Stacks = [] } = await cloudFormation.send(new DescribeStacksCommand({ StackName: StackId }));
  return Boolean(Stacks[0]?.StackStatus?.includes('ROLLBACK'));
}

async function hasData(event: GuardEvent): Promise<boolean> {
  const { keysTable, paymentsTable, paymentsIndex } = event.ResourceProperties;
  const sources = [{ TableName: keysTable }, { TableName: paymentsTable, IndexName: paymentsIndex }];
  const scans = sources.map((source) => dynamoDB.send(new ScanCommand({ ...source, Limit: 1, Select: 'COUNT' })));
  return (await Promise.all(scans)).some(({ Count, LastEvaluatedKey }) => Count || LastEvaluatedKey);
}

async function setProtection(event: GuardEvent, isOn: boolean): Promise<void> {
  const TableName = event.ResourceProperties.paymentsTable;
  const { Table } = await dynamoDB.send(new DescribeTableCommand({ TableName }));
  if (Boolean(Table?.DeletionProtectionEnabled) === isOn) return;
  await dynamoDB.send(new UpdateTableCommand({ TableName, DeletionProtectionEnabled: isOn }));
}
