import { RemovalPolicy, Stack } from 'aws-cdk-lib';
import type { HttpApi, HttpStage } from 'aws-cdk-lib/aws-apigatewayv2';
import { type Dashboard, Metric, type MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import type { Table } from 'aws-cdk-lib/aws-dynamodb';
import { EventBus, type IEventBus } from 'aws-cdk-lib/aws-events';
import type { Grant, IGrantable } from 'aws-cdk-lib/aws-iam';
import type { Function as LambdaFunction } from 'aws-cdk-lib/aws-lambda';
import { LogGroup } from 'aws-cdk-lib/aws-logs';
import type { Topic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import { FUNCTION_NAMES, type FunctionName, type ScopeId, TABLES } from '../api/contract/definition.js';
import { METRIC_UNITS, METRICS_DIMENSION, METRICS_NAMESPACE, type MetricName } from '../api/contract/metrics.js';
import { tenantSettingOf } from '../api/index.js';
import { TTL_SECONDS } from '../idempotency/internal.js';
import type { TableShape } from '../shared/table-shape.js';
import type { MetricSources } from './alarms.js';
import { createServiceFunction, type Resources, withSharedNetwork } from './functions.js';
import { Gateway } from './gateway.js';
import { allow, grantActions, grantSecret } from './grants.js';
import { createGuard } from './guard/guard.js';
import { IdempotencyTable } from './idempotency-table.js';
import { createDashboard, Monitoring } from './monitoring.js';
import { Outbox } from './outbox.js';
import { type PaymentsApiProps, validateProps } from './props.js';
import { scheduleReconciler } from './reconciler-schedule.js';
import { StripeSecrets } from './secrets.js';
import { createTable } from './tables.js';
import { uniqueIdOf } from './unique-id.js';

const READS = ['GetItem', 'BatchGetItem', 'Query', 'Scan', 'DescribeTable'];
const WRITES = ['PutItem', 'UpdateItem', 'DeleteItem', 'ConditionCheckItem'];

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
  private readonly resources: Resources;
  private readonly sources: MetricSources;
  private addedDashboard?: Dashboard;

  constructor(scope: Construct, id: string, props: PaymentsApiProps) {
    super(scope, id);
    validateProps(props);
    const { encryptionKey } = props;
    this.deploymentId = props.deploymentId ?? uniqueIdOf(this);
    this.keys = new IdempotencyTable(this, 'Keys', { encryptionKey });
    // The guard turns on its deletion protection.
    this.paymentsTable = createTable(this, 'Payments', TABLES.payments, {
      removalPolicy: RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
      encryptionKey,
    });

    this.resources = this.createResources(props);
    const functions = FUNCTION_NAMES.map((name) => [name, createServiceFunction(this, name, this.resources)]);
    this.functions = Object.fromEntries(functions);
    this.gateway = new Gateway(this, this.functions, props);
    this.api = this.gateway;
    this.stage = this.gateway.defaultStage;
    this.url = this.api.apiEndpoint;
    // Nothing that decides a caller's tenant may change before the guard has agreed.
    const guard = createGuard(this, this.gateway.callers, this.resources);
    for (const { node } of [...Object.values(this.functions), ...this.gateway.accessRules]) node.addDependency(guard);
    scheduleReconciler(this, this.functions.reconcile, this.resources.settings.shards);

    this.eventBus = props.eventBus ?? new EventBus(this, 'Events', { kmsKey: encryptionKey });
    const outbox = new Outbox(this, 'Outbox', this.paymentsTable, this.eventBus);
    this.sources = { metric: (name, options) => this.metric(name, options), api: this.api, outbox };
    this.monitoring = new Monitoring(this, this.sources, props);
    this.alarmTopic = this.monitoring.topic;
    if (props.dashboard) this.addedDashboard = this.dashboard;
  }

  /** Reading this adds the dashboard to the stack, as `dashboard: true` does. */
  get dashboard(): Dashboard {
    this.addedDashboard ??= createDashboard(this.monitoring, this.sources);
    return this.addedDashboard;
  }

  /** Lets a role or user of this account call the routes of these scopes. Refunds and redaction must be asked for. */
  grantInvoke(grantee: IGrantable, scopes: readonly ScopeId[] = ['read', 'write']): Grant {
    return this.gateway.grantScopes(grantee, scopes);
  }

  /** Lets a role run the on-call commands. They read and change every tenant's payments, and use Stripe's key. */
  grantOperate(grantee: IGrantable): void {
    const { props, tables, secretNames } = this.resources;
    allow(grantee, Stack.of(this).stackId, 'cloudformation:ListStackResources');
    // The commands read the deployment's settings from this function.
    allow(grantee, this.functions.reconcile.functionArn, 'lambda:GetFunctionConfiguration');
    const logGroups = this.node.findAll().flatMap((each) => (each instanceof LogGroup ? each.logGroupArn : []));
    allow(grantee, logGroups, 'logs:FilterLogEvents');
    for (const [id, { indexes = [] }] of Object.entries<TableShape>(TABLES)) {
      const table = tables[id as keyof typeof TABLES];
      if (!table) continue;
      // An operator never writes a key: only the middleware's own protocol may.
      grantActions(grantee, table, id === 'keys' ? ['Scan'] : [...READS, ...WRITES]);
      for (const { name } of indexes) grantActions(grantee, table, ['Query', 'Scan'], name);
    }
    this.sources.outbox.grantRepublish(grantee);
    if (secretNames) grantSecret(this, grantee, secretNames.secretKey);
    props.encryptionKey?.grantDecrypt(grantee);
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

  private createResources(props: PaymentsApiProps): Resources {
    const { mode, ttl, shards = 1, encryptionKey } = props;
    const isSandbox = mode === 'sandbox';
    const sandbox = isSandbox
      ? createTable(this, 'Sandbox', TABLES.sandbox, { removalPolicy: RemovalPolicy.DESTROY, encryptionKey })
      : undefined;
    return {
      props: { ...props, functionProps: withSharedNetwork(this, props.functionProps) },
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
        ttlSeconds: ttl?.toSeconds() ?? TTL_SECONDS.default,
        shards,
        tenant: tenantSettingOf(props.tenant),
      },
    };
  }
}
