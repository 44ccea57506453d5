import { resolve } from 'node:path';
import { RECONCILE_INTERVAL_SECONDS } from '../../api/contract/definition.js';
import { modeOfStripeKey, TENANT_RULES, tenantSettingOf } from '../../api/index.js';
import { TTL_SECONDS } from '../../idempotency/internal.js';
import { UserError } from '../../shared/user-error.js';

export type LocalConfig = Readonly<ReturnType<typeof readLocalConfig>>;

export function readLocalConfig(environment: NodeJS.ProcessEnv) {
  // A value from a file with Windows line ends arrives with a carriage return.
  const text = (name: string) => environment[name]?.trim() || undefined;

  function number(name: string, min: number, max: number): number | undefined {
    if (text(name) === undefined) return undefined;
    const value = Number(text(name));
    // Only a setting that may be a fraction of a second has a minimum that is one.
    const mustBeWhole = Number.isInteger(min);
    if (value >= min && value <= max && (Number.isInteger(value) || !mustBeWhole)) return value;
    throw new UserError(`${name} must be a ${mustBeWhole ? 'whole ' : ''}number from ${min} to ${max}.`);
  }

  function url(name: string): string | undefined {
    const value = text(name);
    if (value === undefined || (/^https?:\/\//i.test(value) && URL.canParse(value))) return value;
    throw new UserError(`${name} must be a URL such as http://127.0.0.1:8000.`);
  }

  const secretKey = text('STRIPE_SECRET_KEY');
  const mode = secretKey ? modeOfStripeKey(secretKey) : 'sandbox';
  if (!mode) throw new UserError('STRIPE_SECRET_KEY must be a secret or restricted key, such as sk_test_….');
  const tenant = text('PAYMENTS_TENANT');
  if (tenant && !TENANT_RULES.pattern.test(tenant))
    throw new UserError(`PAYMENTS_TENANT must be ${TENANT_RULES.text}.`);
  const eventsUrl = url('EVENTS_URL');
  // `fetch` would reject it on every event, with the password in its message.
  if (eventsUrl && /^[^/]*\/\/[^/]*@/.test(eventsUrl)) {
    throw new UserError('EVENTS_URL must have no user name or password.');
  }
  return {
    port: number('PORT', 0, 65535) ?? 3000,
    dataFolder: resolve(text('DATA_DIR') ?? '.data'),
    dynamoDBUrl: url('AWS_ENDPOINT_URL_DYNAMODB'),
    mode,
    secretKey,
    webhookSecret: text('STRIPE_WEBHOOK_SECRET'),
    stripeApiUrl: url('STRIPE_API_URL'),
    tenant: tenantSettingOf(tenant),
    eventsUrl,
    ttlSeconds: number('IDEMPOTENCY_TTL_SECONDS', 1, TTL_SECONDS.max) ?? TTL_SECONDS.default,
    timeoutSeconds: number('FUNCTION_TIMEOUT_SECONDS', 0.1, 900),
    reconcileIntervalSeconds: number('RECONCILE_INTERVAL_SECONDS', 0.1, 24 * 86400) ?? RECONCILE_INTERVAL_SECONDS,
  };
}
