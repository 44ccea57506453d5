import { type Duration, Token } from 'aws-cdk-lib';
import type { IHttpRouteAuthorizer } from 'aws-cdk-lib/aws-apigatewayv2';
import type { IEventBus } from 'aws-cdk-lib/aws-events';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import type { FunctionProps } from 'aws-cdk-lib/aws-lambda';
import { SETTING_VARIABLES, TENANT_RULES } from '../api/index.js';
import { TTL_SECONDS } from '../idempotency/internal.js';
import { MODES, type Mode } from '../payments/index.js';

/** One tenant for all callers, or one for each JWT subject or Lambda principal, IAM role, or value of a claim. */
export type TenantRule = 'shared' | 'caller' | 'role' | `claim:${string}`;

// These differ from function to function, or belong to the way that each is invoked.
const OWN_FUNCTION_PROPS = [
  'code',
  'handler',
  'functionName',
  'description',
  'timeout',
  'role',
  'logGroup',
  'logRetention',
  'events',
  'retryAttempts',
  'maxEventAge',
  'onSuccess',
  'onFailure',
] as const satisfies (keyof FunctionProps)[];

export type SharedFunctionProps = Partial<Omit<FunctionProps, (typeof OWN_FUNCTION_PROPS)[number]>>;

export interface PaymentsApiProps {
  /** The sandbox provider, or Stripe in its `test` or `live` mode. There is no default. */
  readonly mode: Mode;
  /**
   * Accept JWTs from this issuer.
   * @default callers sign with IAM credentials
   */
  readonly jwtIssuer?: string;
  /** The JWTs' audience, or several. Required with `jwtIssuer`. */
  readonly jwtAudience?: string | readonly string[];
  /**
   * An authorizer of your own, instead of `jwtIssuer`. A Lambda authorizer names the caller in `context.principalId`.
   * @default IAM, or JWT with `jwtIssuer`
   */
  readonly authorizer?: IHttpRouteAuthorizer;
  /**
   * Which callers share keys, payments and orders. One shop wants `shared`. Required with a JWT or Lambda authorizer.
   * @default all IAM callers are one tenant
   */
  readonly tenant?: TenantRule;
  /**
   * A deploy that changes `tenant`, the authorizer or the issuer stops if the tables hold data, because callers would
   * lose their keys and payments. Its error gives the value that lets it through.
   */
  readonly acceptTenantChange?: string;
  /**
   * The secrets are `<prefix>/stripe-secret-key` and `<prefix>/stripe-webhook-secret` in Secrets Manager.
   * Each deployment in an account and Region needs a prefix of its own.
   * @default `idempotent-payments/<mode>`
   */
  readonly secretPrefix?: string;
  /**
   * How long a stored response is replayed.
   * @default Duration.hours(24)
   */
  readonly ttl?: Duration;
  /**
   * Requests per second that each route takes.
   * @default 1000
   */
  readonly rateLimit?: number;
  /**
   * Over how many partitions a tenant's list is spread, and how many reconcilers run side by side.
   * The deployment remembers its highest value, so lowering it loses nothing.
   * @default 1
   */
  readonly shards?: number;
  /**
   * Marks this deployment's objects at Stripe. Set it only to carry on from an earlier stack's data.
   * @default the stack's unique id and this construct's address
   */
  readonly deploymentId?: string;
  /** Applied to every function: memory, runtime, VPC, tracing and the like. Each brings the permissions it needs. */
  readonly functionProps?: SharedFunctionProps;
  /**
   * Encrypts the tables, the logs, the functions' settings, the event bus, the dead-letter queue and the alarm topic.
   * The functions may also read secrets that are encrypted with it.
   * @default each service's own encryption
   */
  readonly encryptionKey?: IKey;
  /** @default a new event bus */
  readonly eventBus?: IEventBus;
  /** @default the alarm topic has no subscriber */
  readonly alarmEmail?: string;
  /**
   * Whether to make a CloudWatch dashboard. It costs more than all the rest of an idle stack.
   * @default false
   */
  readonly dashboard?: boolean;
}

const MAX_SHARDS = 200;
const MAX_AUDIENCES = 50;
const LEVELS_WITH_METRICS = ['TRACE', 'DEBUG', 'INFO'];

const isCount = (value: number, max = Infinity) => Number.isInteger(value) && value >= 1 && value <= max;
const isText = (value: unknown, pattern: RegExp) =>
  value === undefined || (typeof value === 'string' && (Token.isUnresolved(value) || pattern.test(value)));

export function validateProps(props: PaymentsApiProps): void {
  const { jwtIssuer, ttl, rateLimit = 1, shards = 1 } = props;
  const audiences = [props.jwtAudience ?? []].flat();
  // What each prop must be, where it is not that. `false` says that nothing is wrong.
  const faults: Record<keyof PaymentsApiProps, string | false> = {
    mode: !MODES.includes(props.mode) && `one of ${MODES.join(', ')}`,
    jwtIssuer:
      (!isText(jwtIssuer, /^https:\/\/\S+$/) && 'an https:// URL') ||
      (Boolean(jwtIssuer && props.authorizer) && 'left out when you give an authorizer') ||
      (!jwtIssuer && audiences.length > 0 && 'given with jwtAudience'),
    jwtAudience:
      Boolean(jwtIssuer) &&
      !(isCount(audiences.length, MAX_AUDIENCES) && audiences.every(Boolean)) &&
      `given with jwtIssuer, as one name or a list of up to ${MAX_AUDIENCES}`,
    tenant: !isText(props.tenant, TENANT_RULES.pattern) && TENANT_RULES.text,
    ttl: !isCount(ttl?.toSeconds({ integral: false }) ?? 1, TTL_SECONDS.max) && 'whole seconds, up to ten years',
    rateLimit: !isCount(rateLimit) && 'a whole number above zero',
    shards: !isCount(shards, MAX_SHARDS) && `a whole number from 1 to ${MAX_SHARDS}`,
    alarmEmail: !isText(props.alarmEmail, /^\S+@\S+$/) && 'an e-mail address',
    secretPrefix: !isText(props.secretPrefix, /^[\w/+=.@-]+$/) && "the start of a secret's name",
    deploymentId: !isText(props.deploymentId, /^[\w.-]{1,200}$/) && 'letters, digits, dots, dashes and underscores',
    authorizer: false,
    acceptTenantChange: false,
    functionProps: false,
    encryptionKey: false,
    eventBus: false,
    dashboard: false,
  };
  const names = Object.keys(faults) as (keyof PaymentsApiProps)[];
  const unknown = Object.keys(props).find((name) => !(name in faults));
  if (unknown) throw new Error(`PaymentsApi: there is no prop ${unknown}. The props are ${names.join(', ')}.`);
  const wrong = names.find((name) => faults[name]);
  if (wrong) throw new Error(`PaymentsApi: ${wrong} must be ${faults[wrong]}, but is ${String(props[wrong])}.`);
  validateFunctionProps(props.functionProps ?? {});
}

function validateFunctionProps(props: SharedFunctionProps): void {
  // A setting that came in through the environment would pass neither these checks nor the guard.
  const [taken] = [
    ...OWN_FUNCTION_PROPS.filter((name) => name in props),
    ...Object.values(SETTING_VARIABLES).filter((name) => name in (props.environment ?? {})),
  ];
  if (taken) throw new Error(`PaymentsApi: functionProps cannot set ${taken}. It belongs to the construct.`);

  const level = props.applicationLogLevelV2 ?? props.applicationLogLevel;
  if (level && !LEVELS_WITH_METRICS.includes(level)) {
    throw new Error(
      `PaymentsApi: the functions' application log level must be INFO or lower, but is ${level}. ` +
        'Metrics travel in INFO lines, so the alarms would see nothing.',
    );
  }
}
