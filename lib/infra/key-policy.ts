import { Annotations, Stack } from 'aws-cdk-lib';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import type { Construct } from 'constructs';
import { arnOf } from './grants.js';

/**
 * Lets CloudWatch write the logs and publish the alarms. The conditions name no single resource, because the key may
 * be in a stack that this one depends on. Returns false for an imported key, whose policy is out of reach.
 */
export function allowCloudWatch(scope: Construct, key: IKey): boolean {
  const stack = Stack.of(scope);
  const allow = (service: string, actions: string[], conditions: Record<string, unknown>) =>
    key.addToResourcePolicy(
      new PolicyStatement({ principals: [new ServicePrincipal(service)], actions, resources: ['*'], conditions }),
    );

  const { statementAdded } = allow(
    `logs.${stack.region}.amazonaws.com`,
    ['kms:Encrypt', 'kms:Decrypt', 'kms:ReEncrypt*', 'kms:GenerateDataKey*', 'kms:DescribeKey'],
    { ArnLike: { 'kms:EncryptionContext:aws:logs:arn': arnOf(scope, 'logs', 'log-group', '*') } },
  );
  allow('cloudwatch.amazonaws.com', ['kms:Decrypt', 'kms:GenerateDataKey*'], {
    StringEquals: { 'aws:SourceAccount': stack.account },
  });
  if (!statementAdded) {
    Annotations.of(scope).addWarningV2(
      'idempotent-payments:importedKey',
      'encryptionKey is imported, so its policy cannot be changed here. It must allow CloudWatch Logs and ' +
        'EventBridge, as docs/guides/deploying.md says. The alarm topic is not encrypted with it.',
    );
  }
  return statementAdded;
}
