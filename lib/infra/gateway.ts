import { Duration, Stack, Token, Validations } from 'aws-cdk-lib';
import { AccessLogFormat } from 'aws-cdk-lib/aws-apigateway';
import * as http from 'aws-cdk-lib/aws-apigatewayv2';
import { HttpLambdaIntegration } from 'aws-cdk-lib/aws-apigatewayv2-integrations';
import type { Grant, IGrantable } from 'aws-cdk-lib/aws-iam';
import { CfnPermission, type IFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { FUNCTIONS, type FunctionName, ROUTES, SCOPES, type ScopeId } from '../api/contract/definition.js';
import { authorizerOf, type Callers, callersOf, checkTenant } from './authorizer.js';
import { allow } from './grants.js';
import { createLogGroup } from './log-group.js';
import type { PaymentsApiProps } from './props.js';
import { uniqueIdOf } from './unique-id.js';

// Logs are billed by the byte, and CloudWatch adds the time itself.
const ACCESS_LOG_FIELDS = {
  gatewayRequestId: '$context.requestId',
  route: '$context.routeKey',
  status: '$context.status',
  latencyMs: '$context.responseLatency',
  sourceIp: '$context.identity.sourceIp',
  error: '$context.error.message',
  integrationError: '$context.integrationErrorMessage',
};

/** The HTTP API, with its routes and its stage. */
export class Gateway extends http.HttpApi {
  /** `HttpApi`'s own default stage takes no throttle or access log. This one takes its place for custom domains. */
  override readonly defaultStage: http.HttpStage;
  /** The routes and their authorizer. */
  readonly accessRules: readonly Construct[];
  /** Known once the constructor has bound the authorizer. */
  callers: Callers = { kind: 'iam' };
  private readonly authorizer: http.IHttpRouteAuthorizer;

  constructor(scope: Construct, functions: Record<FunctionName, IFunction>, props: PaymentsApiProps) {
    super(scope, 'Gateway', { apiName: `idempotent-payments-${props.mode}`, createDefaultStage: false });
    this.defaultStage = createStage(scope, this, props);
    this.authorizer = authorizerOf(props);
    const routes = Object.entries(functions).flatMap(([name, lambda]) => this.routeTo(name as FunctionName, lambda));
    this.accessRules = [...routes, ...this.node.findAll().filter(http.CfnAuthorizer.isCfnAuthorizer)];
    checkTenant(this.callers, props.tenant);
  }

  /** Grants the routes of these scopes, or throws if the grant could never let the caller in. */
  grantScopes(grantee: IGrantable, scopes: readonly ScopeId[]): Grant {
    if (this.callers.kind !== 'iam')
      refuse('needs the IAM authorizer. This API has another, which ignores IAM policies.');
    if (scopes.length === 0 || !scopes.every((scope) => Object.hasOwn(SCOPES, scope))) {
      refuse(`takes one or more of the scopes ${Object.keys(SCOPES).join(', ')}, but got [${scopes.join(', ')}].`);
    }

    const remedy =
      "An HTTP API has no resource policy, so only a role or user of the API's own account can call it. " +
      'Grant a role in that account, and let the caller assume it.';
    const { principalAccount } = grantee.grantPrincipal;
    const { account } = Stack.of(this);
    if (principalAccount && !Token.isUnresolved(principalAccount) && principalAccount !== account) {
      const hint = Token.isUnresolved(account) ? " If it is this stack's account, name that in the stack's env." : '';
      refuse(`cannot grant to account ${principalAccount}. ${remedy}${hint}`);
    }

    const resourceArns = Object.values(ROUTES)
      .filter(({ scope }) => scope && scopes.includes(scope))
      .map(({ method, path }) => this.arnForExecuteApi(method, path.replace('{id}', '*'), '$default'));
    const grant = allow(grantee, resourceArns, 'execute-api:Invoke');
    if (!grant.success) refuse(`cannot grant to ${grantee.grantPrincipal}, which has no policy to add to. ${remedy}`);
    return grant;
  }

  /** A function's routes share one integration and one permission. */
  private routeTo(name: FunctionName, lambda: IFunction): http.HttpRoute[] {
    const definitions = FUNCTIONS[name].routes.map((route) => ROUTES[route]);
    const integration = new HttpLambdaIntegration(name, lambda, {
      timeout: Duration.seconds(29),
      // A function with several routes refuses any other route itself.
      scopePermissionToRoute: definitions.length === 1,
    });
    const routes = definitions.flatMap(({ method, path, scope }) => {
      const options = { path, methods: [http.HttpMethod[method]], integration };
      if (scope) return this.addRoutes({ ...options, authorizer: this.withScope(scope) });
      const open = this.addRoutes(options);
      const reason = "Stripe cannot sign with IAM or send a JWT. The function checks Stripe's signature instead.";
      for (const route of open) Validations.of(route).acknowledge({ id: 'AwsSolutions-APIG4', reason });
      return open;
    });
    // Otherwise an update could move a live route to a function that the gateway may not invoke yet.
    const permissions = routes.flatMap(({ node }) => node.children.filter(CfnPermission.isCfnPermission));
    for (const { node } of routes) node.defaultChild?.node.addDependency(...permissions);
    return routes;
  }

  /** Only a JWT route takes a scope. Without one, an ID token would pass as well as an access token. */
  private withScope(scope: ScopeId): http.IHttpRouteAuthorizer {
    return {
      bind: (options) => {
        const config = this.authorizer.bind(options);
        this.callers = callersOf(this, config);
        return this.callers.kind === 'jwt' ? { ...config, authorizationScopes: [SCOPES[scope]] } : config;
      },
    };
  }
}

function refuse(reason: string): never {
  throw new Error(`PaymentsApi: grantInvoke ${reason}`);
}

function createStage(scope: Construct, httpApi: Gateway, { rateLimit = 1000, encryptionKey }: PaymentsApiProps) {
  // Under any other prefix the group is added to one account-wide policy, which has a size limit.
  const logGroupName = `/aws/vendedlogs/idempotent-payments/${uniqueIdOf(scope)}`;
  const accessLogs = createLogGroup(scope, 'AccessLogs', { logGroupName, encryptionKey });
  return new http.HttpStage(scope, 'Stage', {
    httpApi,
    autoDeploy: true,
    // An account's burst limit is half of its rate limit, and in the smaller Regions starts at 1,250.
    throttle: { rateLimit, burstLimit: Math.min(2 * rateLimit, Math.max(1250, Math.floor(rateLimit / 2))) },
    accessLogSettings: {
      destination: new http.LogGroupLogDestination(accessLogs),
      format: AccessLogFormat.custom(JSON.stringify(ACCESS_LOG_FIELDS)),
    },
  });
}
