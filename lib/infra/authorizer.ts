import { CfnAuthorizer, type HttpRouteAuthorizerConfig, type IHttpRouteAuthorizer } from 'aws-cdk-lib/aws-apigatewayv2';
import { HttpIamAuthorizer, HttpJwtAuthorizer } from 'aws-cdk-lib/aws-apigatewayv2-authorizers';
import type { IConstruct } from 'constructs';
import { tenantSettingOf } from '../api/index.js';
import type { PaymentsApiProps } from './props.js';

/** How the gateway tells callers apart. */
export type Callers = { readonly kind: 'iam' | 'jwt' | 'lambda'; readonly issuer?: string };

export function authorizerOf({ authorizer, jwtIssuer, jwtAudience = [] }: PaymentsApiProps): IHttpRouteAuthorizer {
  if (authorizer) return authorizer;
  if (jwtIssuer) return new HttpJwtAuthorizer('Jwt', jwtIssuer, { jwtAudience: [jwtAudience].flat() });
  return new HttpIamAuthorizer();
}

/** An authorizer shows what it is only when it is bound to a route. `api` is the scope that it was bound in. */
export function callersOf(api: IConstruct, { authorizationType, authorizerId }: HttpRouteAuthorizerConfig): Callers {
  if (authorizationType === 'AWS_IAM') return { kind: 'iam' };
  if (authorizationType === 'CUSTOM') return { kind: 'lambda' };
  if (authorizationType !== 'JWT') {
    throw new Error('PaymentsApi: authorizer must check callers. With this one, anybody could move money.');
  }
  const jwt = api.node.findAll().find(CfnAuthorizer.isCfnAuthorizer)?.jwtConfiguration;
  // An imported authorizer does not show its issuer, so its id stands for it.
  return { kind: 'jwt', issuer: (jwt && 'issuer' in jwt && jwt.issuer) || authorizerId };
}

/** Says in a few words who the tenants are. Two deploys with the same words have the same tenants. */
export const describeTenants = ({ kind, issuer }: Callers, rule: string | undefined): string =>
  rule === 'shared' ? rule : [kind, issuer, tenantSettingOf(rule)].filter(Boolean).join(' ');

export function checkTenant({ kind }: Callers, tenant: PaymentsApiProps['tenant']): void {
  if (!tenant && kind !== 'iam') {
    throw new Error(
      'PaymentsApi: tenant must be set with a JWT or Lambda authorizer, because it says who shares orders. ' +
        'Choose "shared" if all callers work for one shop, so that checkout and a retry worker cannot each charge the ' +
        'same order. Choose "caller" or "claim:<name>" to keep callers apart, and "caller" for a stack that was ' +
        'deployed without tenant.',
    );
  }
  if (tenant && tenant !== 'shared' && (tenant === 'role') !== (kind === 'iam')) {
    const needed = tenant === 'role' ? 'the IAM' : 'a JWT or Lambda';
    throw new Error(`PaymentsApi: tenant "${tenant}" needs ${needed} authorizer.`);
  }
}
