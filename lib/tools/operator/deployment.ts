import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { createRuntime, createStripeAccess, type Runtime, type Settings, servicesFor } from '../../api/index.js';
import type { Services } from '../../payments/index.js';
import { UserError } from '../../shared/user-error.js';
import { connectToRunner } from '../local/storage.js';
import { findStack, type Stack } from './stack.js';

/** A deployed stack's or the local runner's data, opened with the operator's own credentials. */
export interface Deployment {
  readonly settings: Settings;
  readonly services: Services;
  /** Absent for the local runner, which has no pipe and writes its log to its terminal. */
  readonly stack: Stack | undefined;
}

export interface Target {
  readonly stack?: string;
  readonly region?: string;
}

export const stackNameOf = ({ stack }: Target): string | undefined => stack ?? process.env.PAYMENTS_STACK;

export async function openDeployment(target: Target): Promise<Deployment> {
  const name = stackNameOf(target);
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  // Every client reads it from there, including the one that fetches Stripe's secret.
  if (target.region) process.env.AWS_REGION = target.region;
  // A shell variable that was never set must not send a command to the local data.
  if (name?.trim() === '') throw new UserError('The name of the stack is empty.');
  const stack = name === undefined ? undefined : await findStack(name.trim());
  const runtime = stack ? runtimeOfStack(stack) : await runtimeOfRunner();
  // Standard output is for the command's result.
  return { settings: runtime.settings, services: servicesFor({ ...runtime, writeLog: console.error }), stack };
}

function runtimeOfStack({ settings }: Stack): Runtime {
  // A scan of a large table meets throttling sooner or later, and should not start again because of it.
  const patient = { maxAttempts: 10, requestHandler: { requestTimeout: 30_000, throwOnRequestTimeout: true } };
  // The SDK's client, unlike a function's reader, knows the operator's profiles and single sign-on.
  const readSecret = async (SecretId: string) =>
    (await new SecretsManagerClient(patient).send(new GetSecretValueCommand({ SecretId }))).SecretString;
  return createRuntime(settings, new DynamoDBClient(patient), createStripeAccess(settings, readSecret));
}

async function runtimeOfRunner(): Promise<Runtime> {
  const { client, settings } = await connectToRunner(process.env).catch((error) => {
    throw new UserError(`${error.message} For a deployment on AWS, pass --stack.`);
  });
  // Whoever forgot --stack must not take this for the deployment's data.
  console.error(`Using the local runner's data, in ${settings.mode} mode.`);
  return createRuntime(settings, client);
}

/** For a command that needs what only AWS has. */
export async function openStack(target: Target) {
  const deployment = stackNameOf(target) === undefined ? undefined : await openDeployment(target);
  if (deployment?.stack) return { ...deployment, stack: deployment.stack };
  throw new UserError('This needs --stack. The local runner prints its own log, and has no dead-letter queue.');
}
