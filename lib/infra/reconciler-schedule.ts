import { Duration, Stack } from 'aws-cdk-lib';
import { Rule, RuleTargetInput, Schedule } from 'aws-cdk-lib/aws-events';
import { ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import {
  RECONCILE_INTERVAL_SECONDS,
  type ReconcileEvent,
  SETTLE_INTERVAL_SECONDS,
} from '../api/contract/definition.js';
import { uniqueIdOf } from './unique-id.js';

const MAX_TARGETS_PER_RULE = 5;

/** Invokes the reconciler once for each shard at every interval, and more often to settle unknown outcomes. */
export function scheduleReconciler(scope: Construct, reconcile: IFunction, shards: number): void {
  // The next run is the retry, so runs that Lambda throttled must not pile up either.
  reconcile.configureAsyncInvoke({ retryAttempts: 0, maxEventAge: Duration.seconds(RECONCILE_INTERVAL_SECONDS) });
  // One permission for all of the rules. One for each would fill the function's policy, which may have 20 KB.
  const prefix = `payments-${uniqueIdOf(scope)}`;
  reconcile.addPermission('Schedules', {
    principal: new ServicePrincipal('events.amazonaws.com'),
    sourceArn: Stack.of(scope).formatArn({ service: 'events', resource: 'rule', resourceName: `${prefix}-*` }),
  });
  const schedule = (id: string, suffix: string | number, intervalSeconds: number, events: ReconcileEvent[]) =>
    new Rule(scope, id, {
      ruleName: `${prefix}-${suffix}`,
      schedule: Schedule.rate(Duration.seconds(intervalSeconds)),
      targets: events.map((event) => ({
        bind: () => ({ arn: reconcile.functionArn, input: RuleTargetInput.fromObject(event) }),
      })),
    });

  const runs = Array.from({ length: shards }, (_, shard) => ({ shard }));
  for (let first = 0; first < shards; first += MAX_TARGETS_PER_RULE) {
    const events = runs.slice(first, first + MAX_TARGETS_PER_RULE);
    schedule(`ReconcileSchedule${first}`, first, RECONCILE_INTERVAL_SECONDS, events);
  }
  schedule('SettleSchedule', 'settle', SETTLE_INTERVAL_SECONDS, [{ task: 'settle' }]);
}
