import { RemovalPolicy } from 'aws-cdk-lib';
import type { IMetric, Metric, MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import { Operation, type Table } from 'aws-cdk-lib/aws-dynamodb';
import type { Grant, IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { Construct } from 'constructs';
import { KEY_TABLE, KEY_TABLE_ACTIONS, KEY_TABLE_VARIABLE } from '../idempotency/internal.js';
import { grantActions } from './grants.js';
import { createTable } from './tables.js';

export interface IdempotencyTableProps {
  /** @default a name that CloudFormation makes */
  readonly tableName?: string;
  /**
   * Without its keys, every retry in flight runs again.
   * @default RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE
   */
  readonly removalPolicy?: RemovalPolicy;
  /**
   * Encrypts the table. `grant` then lets the function use this key too.
   * @default a key that DynamoDB owns
   */
  readonly encryptionKey?: IKey;
}

/** A Lambda function, or anything else with a role and an environment. */
export interface GrantableFunction extends IGrantable {
  addEnvironment(name: string, value: string): unknown;
}

const OPERATIONS = [Operation.PUT_ITEM, Operation.GET_ITEM, Operation.TRANSACT_WRITE_ITEMS];

/** The middleware's key table. Any number of functions can share one. */
export class IdempotencyTable extends Construct {
  readonly table: Table;

  constructor(scope: Construct, id: string, props: IdempotencyTableProps = {}) {
    super(scope, id);
    const { tableName, encryptionKey, removalPolicy = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE } = props;
    this.table = createTable(this, 'Resource', KEY_TABLE, { tableName, encryptionKey, removalPolicy });
  }

  /** Lets the function use the table, and tells it the table's name. */
  grant(grantee: GrantableFunction): Grant {
    grantee.addEnvironment(KEY_TABLE_VARIABLE, this.table.tableName);
    this.table.encryptionKey?.grantDecrypt(grantee);
    return grantActions(grantee, this.table, KEY_TABLE_ACTIONS);
  }

  /** Requests that found their key taken: replays, 409s, 422s and takeovers. */
  metricDuplicates(options?: MetricOptions): Metric {
    return this.table.metricConditionalCheckFailedRequests(options);
  }

  /** Writes that met a commit. They are retried. */
  metricTransactionConflicts(options?: MetricOptions): Metric {
    return this.table.metric('TransactionConflict', { statistic: 'Sum', ...options });
  }

  metricThrottledRequests(options?: MetricOptions): IMetric {
    return this.table.metricThrottledRequestsForOperations({ ...options, operations: OPERATIONS });
  }

  metricSystemErrors(options?: MetricOptions): IMetric {
    return this.table.metricSystemErrorsForOperations({ ...options, operations: OPERATIONS });
  }

  metricConsumedWriteUnits(options?: MetricOptions): Metric {
    return this.table.metricConsumedWriteCapacityUnits(options);
  }
}
