import { Command } from '@commander-js/extra-typings';

const VARIABLES = `
Variables:
  PORT                        3000
  DATA_DIR                    .data
  AWS_ENDPOINT_URL_DYNAMODB   Use this DynamoDB, and start none.
  STRIPE_SECRET_KEY           Use Stripe instead of the sandbox.
  STRIPE_WEBHOOK_SECRET       Accept Stripe's webhooks.
  STRIPE_API_URL              Another Stripe-compatible origin.
  EVENTS_URL                  Post each event to this URL.
  PAYMENTS_TENANT             shared, caller, role or claim:<name>. Default: caller, one for each token.
  IDEMPOTENCY_TTL_SECONDS     86400
  FUNCTION_TIMEOUT_SECONDS    As deployed.
  RECONCILE_INTERVAL_SECONDS  As deployed.`;

export const serve = new Command('serve')
  .description('Run the payments API on 127.0.0.1. It needs Java, and no AWS account.')
  .addHelpText('after', VARIABLES)
  // Loaded here, so that the other commands do not wait for the AWS SDK.
  .action(async () => (await import('../local/serve.js')).serve());
