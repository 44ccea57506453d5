import { Stack, Token } from 'aws-cdk-lib';
import { CfnParameter } from 'aws-cdk-lib/aws-ssm';
import { Construct } from 'constructs';
import type { StripeSecret } from '../api/contract/definition.js';
import type { PaymentsApiProps } from './props.js';

/**
 * Names Stripe's two secrets, and claims those names. Each webhook endpoint has a signing secret of its own, so a second
 * deployment that read the same one would refuse every webhook.
 */
export class StripeSecrets extends Construct {
  readonly names: Record<StripeSecret, string>;
  private readonly prefix: string;

  constructor(scope: Construct, id: string, { mode, secretPrefix }: PaymentsApiProps) {
    super(scope, id);
    this.prefix = secretPrefix ?? `idempotent-payments/${mode}`;
    this.names = {
      secretKey: `${this.prefix}/stripe-secret-key`,
      webhookSecret: `${this.prefix}/stripe-webhook-secret`,
    };
    this.refuseTwinInApp();

    // For deployments from other apps: CloudFormation refuses to make a second parameter of this name. Its error shows
    // only the name, so the name says what to do.
    const safePrefix = Token.isUnresolved(this.prefix) ? this.prefix : this.prefix.replace(/[^\w.-]/g, '.');
    new CfnParameter(this, 'Claim', {
      name: `/idempotent-payments/each-deployment-needs-its-own-secretPrefix/${safePrefix}`,
      type: 'String',
      value: Stack.of(this).stackName,
      description: 'The stack that uses the Stripe secrets under this prefix.',
    });
  }

  private refuseTwinInApp(): void {
    const isTwin = (other: Construct) =>
      other !== this &&
      other instanceof StripeSecrets &&
      other.prefix === this.prefix &&
      Stack.of(other).environment === Stack.of(this).environment;
    const twin = this.node.root.node.findAll().find(isTwin);
    if (!twin) return;
    throw new Error(
      `PaymentsApi: ${this.node.path} and ${twin.node.path} would share the secret ${this.names.webhookSecret}, but ` +
        'each webhook endpoint has its own. Give each its own secretPrefix, or give each stack its account and Region in env.',
    );
  }
}
