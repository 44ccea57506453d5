import { ArnFormat, Stack } from 'aws-cdk-lib';
import type { Table } from 'aws-cdk-lib/aws-dynamodb';
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';

export const allow = (grantee: IGrantable, arns: string | string[], ...actions: string[]): Grant =>
  Grant.addToPrincipal({ grantee, actions, resourceArns: [arns].flat() });

/** Unlike `table.grant`, names the table or the one index, and not all of its indexes. */
export function grantActions(grantee: IGrantable, table: Table, actions: readonly string[], index?: string): Grant {
  const arn = index ? `${table.tableArn}/index/${index}` : table.tableArn;
  return allow(grantee, arn, ...actions.map((action) => `dynamodb:${action}`));
}

export const arnOf = (scope: Construct, service: string, resource: string, resourceName: string): string =>
  Stack.of(scope).formatArn({ service, resource, resourceName, arnFormat: ArnFormat.COLON_RESOURCE_NAME });

/** Secrets Manager ends each ARN with six random characters. */
export const grantSecret = (scope: Construct, grantee: IGrantable, name: string): Grant =>
  allow(grantee, arnOf(scope, 'secretsmanager', 'secret', `${name}-??????`), 'secretsmanager:GetSecretValue');
