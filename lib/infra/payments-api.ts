import { Duration, RemovalPolicy } from 'aws-cdk-lib';
import type { HttpApi, HttpStage } from 'aws-cdk-lib/aws-apigatewayv2';
import { type Dashboard, Metric, type MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import type { Table } from 'aws-cdk-lib/aws-dynamodb';
import { EventBus, type IEventBus } from 'aws-cdk-lib/aws-events';
import type { Grant, IGrantable } from 'aws-cdk-lib/aws-iam';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import type { Topic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import { FUNCTION_NAMES, type FunctionName, type ScopeId, TABLES } from '../api/contract/definition.js';
import { METRIC_UNITS, METRICS_DIMENSION, METRICS_NAMESPACE, type MetricName } from '../api/contract/metrics.js';
import { tenantSettingOf } from '../api/index.js';
import { TTL_SECONDS } from '../idempotency/internal.js';
import { checkTenant, describeTenants } from './authorizer.js';
import { Gateway } from './gateway.js';
import { grantInvoke } from './grant-invoke.js';
import { grantOperate, type OperatedResources } from './grant-operate.js';
import { createGuard } from './guard/guard.js';
import { IdempotencyTable } from './idempotency-table.js';
import { allowCloudWatch } from './key-policy.js';
import { Monitoring } from './monitoring.js';
import { withSharedNetwork } from './network.js';
import { Outbox } from './outbox.js';
import { type PaymentsApiProps, validateProps } from './props.js';
import { scheduleReconciler } from './reconciler-schedule.js';
import { StripeSecrets } from './secrets.js';
import { createServiceFunction, type FunctionResources } from './service-function.js';
import { createTable } from './tables.js';
import { uniqueIdOf } from './unique-id.js';

/** The whole service. The ids of its tables are part of the stored format: a new id is a new, empty table. */
export class PaymentsApi extends Construct {
  /** `https://…`, with no slash at the end. */
  readonly url: string;
  readonly deploymentId: string;
  readonly api: HttpApi;
  /** The API's `$default` stage. */
  readonly stage: HttpStage;
  readonly keys: IdempotencyTable;
  readonly paymentsTable: Table;
  readonly functions: Readonly<Record<FunctionName, LambdaFunction>>;
  readonly eventBus: IEventBus;
  readonly alarmTopic: Topic;
  private readonly gateway: Gateway;
  private readonly monitoring: Monitoring;
  private readonly operated: OperatedResources;

  constructor(scope: Construct, id: string, props: PaymentsApiProps) {
    super(scope, id);
    validateProps(props);
    const { encryptionKey } = props;
    const cloudWatchHasKey = encryptionKey && allowCloudWatch(this, encryptionKey);
    this.deploymentId = props.deploymentId ?? uniqueIdOf(this);
    this.keys = new IdempotencyTable(this, 'Keys', { encryptionKey });
    // The guard turns on its deletion protection.
    this.paymentsTable = createTable(this, 'Payments', TABLES.payments, {
      removalPolicy: RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
      encryptionKey,
    });

    const resources = this.functionResources(props);
    const functions = FUNCTION_NAMES.map((name) => [name, createServiceFunction(this, name, resources)]);
    this.functions = Object.fromEntries(functions);
    this.gateway = new Gateway(this, this.functions, props);
    this.api = this.gateway;
    this.stage = this.gateway.defaultStage;
    this.url = this.api.apiEndpoint;
    this.guardData(props, resources);
    scheduleReconciler(this, this.functions.reconcile, resources.settings.shards);

    this.eventBus = props.eventBus ?? new EventBus(this, 'Events', { kmsKey: encryptionKey });
    const outbox = new Outbox(this, 'Outbox', this.paymentsTable, this.eventBus);
    this.operated = { ...resources, outbox, reconciler: this.functions.reconcile };
    this.monitoring = new Monitoring(this, 'Monitoring', {
      metric: (name, options) => this.metric(name, options),
      api: this.api,
      outbox,
      alarmEmail: props.alarmEmail,
      // Under a key that CloudWatch cannot use, every alarm would fail to publish, and nothing would say so.
      encryptionKey: cloudWatchHasKey ? encryptionKey : undefined,
    });
    this.alarmTopic = this.monitoring.topic;
    if (props.dashboard) this.monitoring.addDashboard();
  }

  /** Reading this adds the dashboard to the stack, as `dashboard: true` does. */
  get dashboard(): Dashboard {
    return this.monitoring.addDashboard();
  }

  /** Lets a role or user of this account call the routes of these scopes. Refunds and redaction must be asked for. */
  grantInvoke(grantee: IGrantable, scopes: readonly ScopeId[] = ['read', 'write']): Grant {
    return grantInvoke(this.gateway, grantee, scopes);
  }

  /** Lets a role run the on-call commands. They read and change every tenant's payments, and use Stripe's key. */
  grantOperate(grantee: IGrantable): void {
    grantOperate(this, grantee, this.operated);
  }

  metric(name: MetricName, options?: MetricOptions): Metric {
    return new Metric({
      namespace: METRICS_NAMESPACE,
      metricName: name,
      dimensionsMap: { [METRICS_DIMENSION]: uniqueIdOf(this) },
      statistic: METRIC_UNITS[name] === 'Count' ? 'Sum' : 'Maximum',
      ...options,
    });
  }

  private functionResources(props: PaymentsApiProps): FunctionResources {
    const { mode, ttl = Duration.seconds(TTL_SECONDS.default), shards = 1, encryptionKey } = props;
    const isSandbox = mode === 'sandbox';
    const sandbox = isSandbox
      ? createTable(this, 'Sandbox', TABLES.sandbox, { removalPolicy: RemovalPolicy.DESTROY, encryptionKey })
      : undefined;
    return {
      functionProps: withSharedNetwork(this, props.functionProps),
      encryptionKey,
      tables: { keys: this.keys.table, payments: this.paymentsTable, sandbox },
      secretNames: isSandbox ? undefined : new StripeSecrets(this, 'Secrets', props).names,
      settings: {
        mode,
        deploymentId: this.deploymentId,
        // With one dimension for two stacks, the metrics of the healthy one would hide the silence of the other.
        metricsId: props.deploymentId && uniqueIdOf(this),
        keysTable: this.keys.table.tableName,
        paymentsTable: this.paymentsTable.tableName,
        sandboxTable: sandbox?.tableName,
        ttlSeconds: ttl.toSeconds(),
        shards,
        tenant: tenantSettingOf(props.tenant),
      },
    };
  }

  private guardData(props: PaymentsApiProps, { functionProps }: FunctionResources): void {
    const { tenant, authorizer, acceptTenantChange, encryptionKey } = props;
    const { callers, accessRules } = this.gateway;
    checkTenant(callers, tenant);
    const guard = createGuard(this, {
      keys: this.keys.table,
      payments: this.paymentsTable,
      tenants: describeTenants(callers, tenantSettingOf(tenant)),
      // A stack that is older than the guard had neither `tenant` nor `authorizer`.
      tenantsBefore: authorizer ? 'iam or jwtIssuer' : describeTenants(callers, undefined),
      accepted: acceptTenantChange,
      functionProps,
      encryptionKey,
    });
    // Nothing that decides a caller's tenant may change before the guard has agreed.
    for (const resource of [...Object.values(this.functions), ...accessRules]) resource.node.addDependency(guard);
  }
}
