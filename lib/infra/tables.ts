import * as dynamodb from 'aws-cdk-lib/aws-dynamodb';
import type { Construct } from 'constructs';
import type { TableShape } from '../shared/table-shape.js';

const stringKey = (name: string) => ({ name, type: dynamodb.AttributeType.STRING });

/** One Region only: a global table checks conditions per Region, so two Regions could each acquire one key. */
export function createTable(scope: Construct, id: string, shape: TableShape, props: Partial<dynamodb.TableProps>) {
  const table = new dynamodb.Table(scope, id, {
    partitionKey: stringKey(shape.partitionKey),
    sortKey: shape.sortKey ? stringKey(shape.sortKey) : undefined,
    timeToLiveAttribute: shape.timeToLiveAttribute,
    stream: shape.hasStream ? dynamodb.StreamViewType.NEW_IMAGE : undefined,
    billingMode: dynamodb.BillingMode.PAY_PER_REQUEST,
    pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
    ...props,
  });
  for (const { name, partitionKey, sortKey, isKeysOnly } of shape.indexes ?? []) {
    table.addGlobalSecondaryIndex({
      indexName: name,
      partitionKey: stringKey(partitionKey),
      sortKey: sortKey ? stringKey(sortKey) : undefined,
      projectionType: isKeysOnly ? dynamodb.ProjectionType.KEYS_ONLY : dynamodb.ProjectionType.ALL,
    });
  }
  return table;
}
