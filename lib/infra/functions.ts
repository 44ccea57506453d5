import { Annotations, Duration, Validations } from 'aws-cdk-lib';
import type { Table } from 'aws-cdk-lib/aws-dynamodb';
import { SecurityGroup } from 'aws-cdk-lib/aws-ec2';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import { FUNCTIONS, type FunctionName, type StripeSecret, type TableId } from '../api/contract/definition.js';
import { type Settings, toEnvironment } from '../api/index.js';
import { functionFolder } from '../shared/package-files.js';
import { allow, grantActions, grantSecret } from './grants.js';
import { createLogGroup } from './log-group.js';
import type { PaymentsApiProps, SharedFunctionProps } from './props.js';

// The functions mostly wait, and memory is billed while they do. docs/performance.md has the model.
export const FUNCTION_MEMORY_MB = 256;

const NETWORK_ACTIONS = [
  'ec2:CreateNetworkInterface',
  'ec2:DeleteNetworkInterface',
  'ec2:DescribeNetworkInterfaces',
  'ec2:DescribeSubnets',
  'ec2:AssignPrivateIpAddresses',
  'ec2:UnassignPrivateIpAddresses',
];

/** What the functions work with. */
export interface Resources {
  readonly props: PaymentsApiProps;
  readonly settings: Settings;
  readonly tables: { readonly keys: Table; readonly payments: Table; readonly sandbox?: Table };
  /** Absent in the sandbox. */
  readonly secretNames?: Record<StripeSecret, string>;
}

/** One of the service's functions, with a role that allows what its definition lists and nothing else. */
export function createServiceFunction(scope: Construct, name: FunctionName, resources: Resources): lambda.Function {
  const { timeoutSeconds, access, secrets = [] } = FUNCTIONS[name];
  const { props, settings, tables, secretNames } = resources;
  const secretIds = secretNames ? Object.fromEntries(secrets.map((id) => [`${id}Id`, secretNames[id]])) : {};
  const environment = toEnvironment({ ...settings, ...secretIds });
  const created = createLambda(scope, name, props, { bundle: name, timeoutSeconds, environment });

  for (const [resource, actions = []] of Object.entries(access)) {
    const [tableId, index] = resource.split('/');
    const table = tables[tableId as TableId];
    // A sandbox refuses every webhook, and has nothing for that function to read or write.
    if (table && (secretNames || name !== 'stripeWebhook')) grantActions(created, table, actions, index);
  }
  for (const secretName of Object.values(secretIds)) grantSecret(scope, created, secretName);
  return created;
}

/** A function with a log group and a role of its own. `bundle` is the name of its file in `functions`. */
export function createLambda(
  parent: Construct,
  id: string,
  { encryptionKey, functionProps = {} }: PaymentsApiProps,
  { bundle, timeoutSeconds, environment }: { bundle: string; timeoutSeconds: number; environment?: object },
): lambda.Function {
  const scope = new Construct(parent, id);
  const logGroup = createLogGroup(scope, 'Logs', { encryptionKey });
  const role = new Role(scope, 'Role', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
  logGroup.grantWrite(role);
  // DynamoDB and Secrets Manager decrypt with the caller's own permission.
  encryptionKey?.grantDecrypt(role);

  // CDK adds these only to a role that it makes itself.
  if (functionProps.vpc) allow(role, '*', ...NETWORK_ACTIONS);
  if (functionProps.vpc || (functionProps.tracing ?? lambda.Tracing.DISABLED) !== lambda.Tracing.DISABLED) {
    const reason = "Lambda's network interfaces and X-Ray's segments cannot be named in a policy.";
    Validations.of(role).acknowledge({ id: 'AwsSolutions-IAM5[Resource::*]', reason });
  }

  return new lambda.Function(scope, 'Function', {
    runtime: lambda.Runtime.NODEJS_26_X,
    architecture: lambda.Architecture.ARM_64,
    memorySize: FUNCTION_MEMORY_MB,
    environmentEncryption: encryptionKey,
    // Lambda's own three lines for each invocation would double the bill for logs. Failures are still logged.
    ...(functionProps.loggingFormat !== lambda.LoggingFormat.TEXT && {
      loggingFormat: lambda.LoggingFormat.JSON,
      systemLogLevelV2: lambda.SystemLogLevel.WARN,
    }),
    ...functionProps,
    description: bundle,
    timeout: Duration.seconds(timeoutSeconds),
    code: lambda.Code.fromAsset(functionFolder(bundle)),
    handler: 'index.handler',
    environment: { ...functionProps.environment, ...environment },
    role,
    logGroup,
  });
}

/**
 * Gives the functions in a VPC one security group, and so the same network interfaces. With a group of its own, a
 * function that is seldom called would lose its interface, and fail until Lambda had made another.
 */
export function withSharedNetwork(scope: Construct, props: SharedFunctionProps = {}): SharedFunctionProps {
  const { vpc, vpcSubnets } = props;
  if (!vpc) return props;
  // Not an error, because a subnet that the CDK calls isolated may have a route through a transit gateway.
  if (vpc.selectSubnets(vpcSubnets).subnets.some((subnet) => vpc.isolatedSubnets.includes(subnet))) {
    Annotations.of(scope).addWarningV2(
      'idempotent-payments:isolatedSubnets',
      "The functions are in isolated subnets. They need a route to the internet, for Stripe and for the deploy's own check.",
    );
  }
  if (props.securityGroups?.length) return props;
  const { allowAllOutbound, allowAllIpv6Outbound, ...others } = props;
  const group = new SecurityGroup(scope, 'SecurityGroup', { vpc, allowAllOutbound, allowAllIpv6Outbound });
  return { ...others, securityGroups: [group] };
}
