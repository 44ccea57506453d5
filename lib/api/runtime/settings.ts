// Not through the folders' index files: the bundler would load all that they export before `warmStart` can begin.
import { KEY_TABLE_VARIABLE } from '../../idempotency/stores/dynamodb/key-table.js';
import { MODES, type Mode } from '../../payments/domain/model.js';

/** What the stack, or the local runner, tells a function through its environment. */
export interface Settings {
  readonly mode: Mode;
  readonly deploymentId: string;
  /** The metrics' dimension, where `deploymentId` was chosen by hand and so may be another stack's too. */
  readonly metricsId?: string;
  readonly keysTable: string;
  readonly paymentsTable: string;
  readonly sandboxTable?: string;
  readonly ttlSeconds: number;
  readonly shards: number;
  /** Who shares keys and payments: `shared`, `role` or `claim:<name>`. By default each caller is a tenant. */
  readonly tenant?: string;
  /** Locally the secrets themselves, on AWS their ids in Secrets Manager. */
  readonly secretKey?: string;
  readonly secretKeyId?: string;
  readonly webhookSecret?: string;
  readonly webhookSecretId?: string;
  readonly stripeApiUrl?: string;
  /** Where the local runner serves the sandbox's pages. */
  readonly sandboxUrl?: string;
}

export const SETTING_VARIABLES: Record<keyof Settings, string> = {
  mode: 'PAYMENTS_MODE',
  deploymentId: 'DEPLOYMENT_ID',
  metricsId: 'METRICS_ID',
  keysTable: KEY_TABLE_VARIABLE,
  paymentsTable: 'PAYMENTS_TABLE_NAME',
  sandboxTable: 'SANDBOX_TABLE_NAME',
  ttlSeconds: 'IDEMPOTENCY_TTL_SECONDS',
  shards: 'SHARDS',
  tenant: 'PAYMENTS_TENANT',
  secretKey: 'STRIPE_SECRET_KEY',
  secretKeyId: 'STRIPE_SECRET_KEY_ID',
  webhookSecret: 'STRIPE_WEBHOOK_SECRET',
  webhookSecretId: 'STRIPE_WEBHOOK_SECRET_ID',
  stripeApiUrl: 'STRIPE_API_URL',
  sandboxUrl: 'SANDBOX_URL',
};

export function toEnvironment(settings: Settings): Record<string, string> {
  const given = Object.entries(settings).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([name, value]) => [SETTING_VARIABLES[name as keyof Settings], String(value)]));
}

export function fromEnvironment(environment: NodeJS.ProcessEnv): Settings {
  const values = Object.entries(SETTING_VARIABLES).map(([name, variable]) => [name, environment[variable]]);
  const settings = Object.fromEntries(values);
  for (const name of ['deploymentId', 'keysTable', 'paymentsTable', 'ttlSeconds', 'shards'] as const) {
    if (!settings[name]) throw new Error(`${SETTING_VARIABLES[name]} is not set.`);
  }
  // There is no default: a deployment that lost its setting must not start answering from the sandbox.
  if (!MODES.includes(settings.mode)) throw new Error(`${SETTING_VARIABLES.mode} must be one of ${MODES.join(', ')}.`);
  return {
    ...settings,
    ttlSeconds: positiveNumber('ttlSeconds', settings.ttlSeconds),
    shards: positiveNumber('shards', settings.shards),
    tenant: settings.tenant || undefined,
  };
}

function positiveNumber(name: keyof Settings, text: string): number {
  const value = Number(text);
  if (Number.isFinite(value) && value > 0) return value;
  throw new Error(`${SETTING_VARIABLES[name]} must be a positive number, but it is ${JSON.stringify(text)}.`);
}

export const TENANT_RULES = {
  pattern: /^(shared|caller|role|claim:\S+)$/,
  text: 'shared, caller, role or claim:<name>',
};

/** `caller` is the functions' own default. Left out, it matches what a deployment without a rule has stored. */
export const tenantSettingOf = (rule: string | undefined): string | undefined => (rule === 'caller' ? undefined : rule);

/** Stripe adds new prefixes, so every kind of key but a publishable one is left for Stripe to judge. */
export const modeOfStripeKey = (secretKey: string): Mode | undefined =>
  /^(?!pk_)[a-z\d_]+?_(test|live)_\S+$/.exec(secretKey)?.[1] as Mode | undefined;
