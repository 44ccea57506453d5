import { CloudFormationClient, paginateListStackResources } from '@aws-sdk/client-cloudformation';
import { GetFunctionConfigurationCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { FUNCTION_NAMES } from '../../api/contract/definition.js';
import { fromEnvironment, type Settings } from '../../api/index.js';
import { UserError } from '../../shared/user-error.js';

/** One `PaymentsApi` in a deployed stack. */
export interface Stack {
  readonly settings: Settings;
  readonly pipeName: string;
  readonly deadLetterQueueUrl: string;
  readonly apiId: string;
  readonly region: string;
  readonly url: string;
  /** By the name of the function that writes to it, or `Access` for the gateway's. */
  readonly logGroups: Readonly<Record<string, string>>;
  readonly logsAreText: boolean;
}

// The CDK makes a logical id from the ids on a construct's path and a hash, so this works in any app and needs no outputs.
const HASH = '[0-9A-F]{8}';
const RECONCILER = new RegExp(`^(\\w*)reconcileFunction${HASH}$`);

/** `target` is a stack's name. Where the stack has several payments APIs, a slash and the construct's id follow. */
export async function findStack(target: string): Promise<Stack> {
  const [, stackName = target, wanted] = /^([\w-]+)\/(.+)$/.exec(target) ?? [];
  const resources = await resourcesOf(stackName).catch((error) => {
    throw new UserError(`The stack ${stackName} cannot be read (${error.message}). Check AWS_PROFILE and --region.`);
  });
  const constructs = [...resources.keys()].flatMap((logicalId) => RECONCILER.exec(logicalId)?.[1] ?? []);
  const [construct, ...others] = constructs.filter((id) => !wanted || id === wanted.replace(/[^A-Za-z0-9]/g, ''));
  if (construct === undefined || others.length > 0) {
    const choices = constructs.map((id) => `--stack ${stackName}/${id}`).join(' or ');
    throw new UserError(choices ? `Choose a payments API: ${choices}.` : `The stack ${stackName} has no payments API.`);
  }
  function physicalIds(path: string): string[] {
    const pattern = new RegExp(`^${construct}(${path})${HASH}$`);
    return [...resources].flatMap(([logicalId, physicalId]) => (pattern.test(logicalId) ? [physicalId] : []));
  }

  const command = new GetFunctionConfigurationCommand({ FunctionName: physicalIds('reconcileFunction')[0] });
  const lambda = new LambdaClient();
  const { Environment, LoggingConfig } = await lambda.send(command);
  if (Environment?.Error) throw new UserError(`The functions' settings cannot be read: ${Environment.Error.Message}`);
  const [apiId = ''] = physicalIds('Gateway');
  const region = await lambda.config.region();
  const suffix = region.startsWith('cn-') ? '.cn' : '';
  return {
    settings: fromEnvironment(Environment?.Variables ?? {}),
    pipeName: physicalIds('OutboxPipe')[0] ?? '',
    deadLetterQueueUrl: physicalIds('OutboxDeadLetters')[0] ?? '',
    apiId,
    region,
    // As for every AWS client, the variable sends the calls elsewhere.
    url: process.env.AWS_ENDPOINT_URL || `https://${apiId}.execute-api.${region}.amazonaws.com${suffix}`,
    logGroups: Object.fromEntries(
      [...FUNCTION_NAMES, 'Access'].flatMap((name) => physicalIds(`${name}Logs`).map((id) => [name, id])),
    ),
    logsAreText: LoggingConfig?.LogFormat === 'Text',
  };
}

/** Physical ids by logical id. */
async function resourcesOf(stackName: string): Promise<Map<string, string>> {
  const resources = new Map<string, string>();
  const client = new CloudFormationClient();
  for await (const page of paginateListStackResources({ client }, { StackName: stackName })) {
    for (const { LogicalResourceId, PhysicalResourceId } of page.StackResourceSummaries ?? []) {
      if (LogicalResourceId && PhysicalResourceId) resources.set(LogicalResourceId, PhysicalResourceId);
    }
  }
  return resources;
}
