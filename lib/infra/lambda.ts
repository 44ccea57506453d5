import { Duration, Validations } from 'aws-cdk-lib';
import { PolicyStatement, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import {
  Architecture,
  Code,
  Function as LambdaFunction,
  LoggingFormat,
  Runtime,
  SystemLogLevel,
  Tracing,
} from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import { functionFolder } from '../shared/package-files.js';
import { createLogGroup } from './log-group.js';
import type { PaymentsApiProps } from './props.js';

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

export type LambdaSettings = Pick<PaymentsApiProps, 'functionProps' | 'encryptionKey'>;

export interface LambdaProps extends LambdaSettings {
  /** The name of its file in `functions`. */
  readonly bundle: string;
  readonly timeoutSeconds: number;
  readonly environment?: Record<string, string>;
}

/** A function with a log group and a role of its own. The role allows only what the settings need. */
export function createLambda(parent: Construct, id: string, props: LambdaProps): LambdaFunction {
  const { bundle, timeoutSeconds, encryptionKey, functionProps = {}, environment = {} } = props;
  const scope = new Construct(parent, id);
  const logGroup = createLogGroup(scope, 'Logs', { encryptionKey });
  const role = new Role(scope, 'Role', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
  logGroup.grantWrite(role);
  // DynamoDB and Secrets Manager decrypt with the caller's own permission.
  encryptionKey?.grantDecrypt(role);

  // CDK adds these only to a role that it makes itself.
  if (functionProps.vpc) role.addToPolicy(new PolicyStatement({ actions: NETWORK_ACTIONS, resources: ['*'] }));
  if (functionProps.vpc || (functionProps.tracing ?? Tracing.DISABLED) !== Tracing.DISABLED) {
    const reason = "Lambda's network interfaces and X-Ray's segments cannot be named in a policy.";
    Validations.of(role).acknowledge({ id: 'AwsSolutions-IAM5[Resource::*]', reason });
  }

  return new LambdaFunction(scope, 'Function', {
    runtime: Runtime.NODEJS_26_X,
    architecture: Architecture.ARM_64,
    memorySize: FUNCTION_MEMORY_MB,
    environmentEncryption: encryptionKey,
    // Lambda's own three lines for each invocation would double the bill for logs. Failures are still logged.
    ...(functionProps.loggingFormat !== LoggingFormat.TEXT && {
      loggingFormat: LoggingFormat.JSON,
      systemLogLevelV2: SystemLogLevel.WARN,
    }),
    ...functionProps,
    description: bundle,
    timeout: Duration.seconds(timeoutSeconds),
    code: Code.fromAsset(functionFolder(bundle)),
    handler: 'index.handler',
    environment: { ...functionProps.environment, ...environment },
    role,
    logGroup,
  });
}
