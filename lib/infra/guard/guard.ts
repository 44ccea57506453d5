import { CustomResource, Duration, Lazy, Stack } from 'aws-cdk-lib';
import type { CfnTable, Table } from 'aws-cdk-lib/aws-dynamodb';
import type { Construct } from 'constructs';
import { LIST_INDEX } from '../../payments/index.js';
import { type Callers, describeTenants } from '../authorizer.js';
import { createLambda, type Resources } from '../functions.js';
import { allow, grantActions } from '../grants.js';
import type { GuardProperties } from './handler.js';

const TIMEOUT_SECONDS = 180;

/** A custom resource for what only a deploy can know: whether the tables hold data. `handler.ts` has its rules. */
export function createGuard(scope: Construct, callers: Callers, { props, tables }: Resources): CustomResource {
  const { keys, payments } = tables;
  const lambda = createLambda(scope, 'Guard', props, { bundle: 'deployGuard', timeoutSeconds: TIMEOUT_SECONDS });
  grantActions(lambda, keys, ['Scan']);
  grantActions(lambda, payments, ['Scan'], LIST_INDEX.name);
  grantActions(lambda, payments, ['DescribeTable', 'UpdateTable']);
  allow(lambda, Stack.of(scope).stackId, 'cloudformation:DescribeStacks');

  const properties: GuardProperties = {
    tenants: describeTenants(callers, props.tenant),
    // A stack that is older than the guard had neither `tenant` nor `authorizer`.
    tenantsBefore: props.authorizer ? 'iam or jwtIssuer' : describeTenants(callers, undefined),
    accepted: props.acceptTenantChange,
    keysTable: keys.tableName,
    paymentsTable: payments.tableName,
    paymentsIndex: LIST_INDEX.name,
  };
  return new CustomResource(scope, 'DataGuard', {
    resourceType: 'Custom::PaymentsDataGuard',
    serviceToken: lambda.functionArn,
    serviceTimeout: Duration.seconds(2 * TIMEOUT_SECONDS),
    properties: { ...properties, tableDefinition: Lazy.any({ produce: () => definitionOf(payments) }) },
  });
}

/** An update of the table may reset its deletion protection. With this among its properties, the guard runs after one. */
function definitionOf(table: Table): unknown {
  const { attributeDefinitions, sseSpecification, tags } = table.node.defaultChild as CfnTable;
  return [attributeDefinitions, sseSpecification, tags.renderTags()].filter(Boolean);
}
