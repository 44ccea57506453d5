import { ManagedPolicy } from 'aws-cdk-lib/aws-iam';
import { Construct } from 'constructs';
import { PaymentsApi } from '../../lib/infra/index.js';
import { ownStack, templateOf, templateWith } from './synth.js';

/** Synthesized once, so that most test files need not load the CDK. */
export default function setUp({ provide }) {
  // A PaymentsApi deep in a user's own stack, which has no outputs.
  const stack = ownStack();
  const payments = new PaymentsApi(new Construct(stack, 'my-shop'), 'Payments', { mode: 'test' });
  payments.grantOperate(new ManagedPolicy(stack, 'OnCall'));
  provide('templates', {
    sandbox: templateWith({}),
    stripe: templateWith({ mode: 'test' }),
    live: templateWith({ mode: 'live' }),
    jwt: templateWith({ jwtIssuer: 'https://issuer.example', jwtAudience: 'payments', tenant: 'caller' }),
    nested: templateOf(stack),
  });
}
