import { Stack, Token } from 'aws-cdk-lib';
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import { ROUTES, SCOPES, type ScopeId } from '../api/contract/definition.js';
import type { Gateway } from './gateway.js';

/** Grants the routes of these scopes, or throws if the grant could never let the caller in. */
export function grantInvoke(api: Gateway, grantee: IGrantable, scopes: readonly ScopeId[]): Grant {
  if (api.callers.kind !== 'iam') refuse('needs the IAM authorizer. This API has another, which ignores IAM policies.');
  if (scopes.length === 0 || !scopes.every((scope) => Object.hasOwn(SCOPES, scope))) {
    refuse(`takes one or more of the scopes ${Object.keys(SCOPES).join(', ')}, but got [${scopes.join(', ')}].`);
  }

  const remedy =
    "An HTTP API has no resource policy, so only a role or user of the API's own account can call it. " +
    'Grant a role in that account, and let the caller assume it.';
  const { principalAccount } = grantee.grantPrincipal;
  const { account } = Stack.of(api);
  if (principalAccount && !Token.isUnresolved(principalAccount) && principalAccount !== account) {
    const hint = Token.isUnresolved(account) ? " If it is this stack's account, name that in the stack's env." : '';
    refuse(`cannot grant to account ${principalAccount}. ${remedy}${hint}`);
  }

  const resourceArns = Object.values(ROUTES)
    .filter(({ scope }) => scope && scopes.includes(scope))
    .map(({ method, path }) => api.arnForExecuteApi(method, path.replace('{id}', '*'), '$default'));
  const grant = Grant.addToPrincipal({ grantee, actions: ['execute-api:Invoke'], resourceArns });
  if (!grant.success) refuse(`cannot grant to ${grantee.grantPrincipal}, which has no policy to add to. ${remedy}`);
  return grant;
}

function refuse(reason: string): never {
  throw new Error(`PaymentsApi: grantInvoke ${reason}`);
}
