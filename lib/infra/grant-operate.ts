import { Stack } from 'aws-cdk-lib';
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import { LogGroup } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import { TABLES, type TableId } from '../api/contract/definition.js';
import type { TableShape } from '../shared/table-shape.js';
import type { Outbox } from './outbox.js';
import { grantSecret } from './secrets.js';
import type { FunctionResources } from './service-function.js';
import { grantActions } from './tables.js';

const READ_AND_WRITE = [
  'GetItem',
  'BatchGetItem',
  'Query',
  'Scan',
  'PutItem',
  'UpdateItem',
  'DeleteItem',
  'ConditionCheckItem',
];

// An operator never writes a key: only the middleware's own protocol may.
const TABLE_ACTIONS: Record<TableId, readonly string[]> = {
  keys: ['Scan'],
  payments: READ_AND_WRITE,
  sandbox: READ_AND_WRITE,
};

export interface OperatedResources extends FunctionResources {
  readonly outbox: Outbox;
  /** The commands read the deployment's settings from this function. */
  readonly reconciler: IFunction;
}

/** Grants what the on-call guide's commands call. `api` is the construct that holds the log groups. */
export function grantOperate(api: Construct, grantee: IGrantable, resources: OperatedResources): void {
  const { tables, secretNames, encryptionKey, outbox, reconciler } = resources;
  const allow = (actions: string[], resourceArns: string[]) => Grant.addToPrincipal({ grantee, actions, resourceArns });
  const logGroups = api.node.findAll().filter((construct) => construct instanceof LogGroup);

  allow(['cloudformation:ListStackResources'], [Stack.of(api).stackId]);
  allow(['lambda:GetFunctionConfiguration'], [reconciler.functionArn]);
  allow(
    ['logs:FilterLogEvents'],
    logGroups.map(({ logGroupArn }) => logGroupArn),
  );
  for (const [id, shape] of Object.entries(TABLES) as [TableId, TableShape][]) {
    const table = tables[id];
    if (!table) continue;
    grantActions(grantee, table, TABLE_ACTIONS[id]);
    for (const { name } of shape.indexes ?? []) grantActions(grantee, table, ['Query', 'Scan'], name);
  }
  outbox.grantRepublish(grantee);
  if (secretNames) grantSecret(api, grantee, secretNames.secretKey);
  encryptionKey?.grantDecrypt(grantee);
}
