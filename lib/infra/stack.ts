import { type App, CfnOutput, Stack } from 'aws-cdk-lib';
import { ManagedPolicy } from 'aws-cdk-lib/aws-iam';
import { settingsFromContext } from './context.js';
import { PaymentsApi } from './payments-api.js';

/**
 * The stack that `cdk deploy` makes, configured by CDK context. Each mode is a stack of its own, so a forgotten
 * `-c mode=live` deploys the sandbox beside the live stack and never over it.
 */
export function createStack(app: App): Stack {
  const { terminationProtection, ...props } = settingsFromContext(app.node);
  const stack = new Stack(app, `IdempotentPayments-${props.mode}`, {
    description: `Idempotent payments API (${props.mode === 'sandbox' ? 'sandbox: moves no money' : `Stripe ${props.mode}`})`,
    // Off by default, because the CDK cannot replace a protected stack whose first deploy failed.
    terminationProtection,
  });
  const api = new PaymentsApi(stack, 'Api', props);
  // A new description would replace the policy, and the roles that it is attached to would keep the old one.
  const operatorPolicy = new ManagedPolicy(stack, 'Operators', { description: "Allows the runbook's commands." });
  api.grantOperate(operatorPolicy);
  const outputs = {
    Url: api.url,
    DeploymentId: api.deploymentId,
    PaymentsTable: api.paymentsTable.tableName,
    KeysTable: api.keys.table.tableName,
    EventBus: api.eventBus.eventBusName,
    AlarmTopic: api.alarmTopic.topicArn,
    OperatorPolicy: operatorPolicy.managedPolicyArn,
    ...(props.dashboard && { Dashboard: api.dashboard.dashboardName }),
  };
  for (const [name, value] of Object.entries(outputs)) new CfnOutput(stack, name, { value });
  return stack;
}
