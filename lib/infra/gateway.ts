import { Duration, Validations } from 'aws-cdk-lib';
import { AccessLogFormat } from 'aws-cdk-lib/aws-apigateway';
import {
  CfnAuthorizer,
  HttpApi,
  HttpMethod,
  type HttpRoute,
  HttpStage,
  type IHttpRouteAuthorizer,
  LogGroupLogDestination,
} from 'aws-cdk-lib/aws-apigatewayv2';
import { HttpLambdaIntegration } from 'aws-cdk-lib/aws-apigatewayv2-integrations';
import { CfnPermission, type IFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import {
  FUNCTION_NAMES,
  FUNCTIONS,
  type FunctionName,
  ROUTES,
  SCOPES,
  type ScopeId,
} from '../api/contract/definition.js';
import { authorizerOf, type Callers, callersOf } from './authorizer.js';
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
export class Gateway extends HttpApi {
  /** `HttpApi`'s own default stage takes no throttle or access log. This one takes its place for custom domains. */
  override readonly defaultStage: HttpStage;
  /** The routes and their authorizer. */
  readonly accessRules: readonly Construct[];
  private boundCallers: Callers = { kind: 'iam' };

  constructor(scope: Construct, functions: Record<FunctionName, IFunction>, props: PaymentsApiProps) {
    super(scope, 'Gateway', { apiName: `idempotent-payments-${props.mode}`, createDefaultStage: false });
    this.defaultStage = createStage(scope, this, props);
    const authorizer = authorizerOf(props);
    const allRoutes = FUNCTION_NAMES.flatMap((name) => this.routeTo(name, functions[name], authorizer));
    this.accessRules = [...allRoutes, ...this.node.findAll().filter(CfnAuthorizer.isCfnAuthorizer)];
  }

  get callers(): Callers {
    return this.boundCallers;
  }

  /** A function's routes share one integration and one permission. */
  private routeTo(name: FunctionName, lambda: IFunction, authorizer: IHttpRouteAuthorizer): HttpRoute[] {
    const definitions = FUNCTIONS[name].routes.map((route) => ROUTES[route]);
    const integration = new HttpLambdaIntegration(name, lambda, {
      timeout: Duration.seconds(29),
      // A function with several routes refuses any other route itself.
      scopePermissionToRoute: definitions.length === 1,
    });
    const routes = definitions.flatMap(({ method, path, scope }) => {
      const options = { path, methods: [HttpMethod[method]], integration };
      if (scope) return this.addRoutes({ ...options, authorizer: this.withScope(authorizer, scope) });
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
  private withScope(authorizer: IHttpRouteAuthorizer, scope: ScopeId): IHttpRouteAuthorizer {
    return {
      bind: (options) => {
        const config = authorizer.bind(options);
        this.boundCallers = callersOf(this, config);
        return this.boundCallers.kind === 'jwt' ? { ...config, authorizationScopes: [SCOPES[scope]] } : config;
      },
    };
  }
}

function createStage(scope: Construct, httpApi: HttpApi, { rateLimit = 1000, encryptionKey }: PaymentsApiProps) {
  // Under any other prefix the group is added to one account-wide policy, which has a size limit.
  const logGroupName = `/aws/vendedlogs/idempotent-payments/${uniqueIdOf(scope)}`;
  const accessLogs = createLogGroup(scope, 'AccessLogs', { logGroupName, encryptionKey });
  return new HttpStage(scope, 'Stage', {
    httpApi,
    autoDeploy: true,
    // An account's burst limit is half of its rate limit, and in the smaller Regions starts at 1,250.
    throttle: { rateLimit, burstLimit: Math.min(2 * rateLimit, Math.max(1250, Math.floor(rateLimit / 2))) },
    accessLogSettings: {
      destination: new LogGroupLogDestination(accessLogs),
      format: AccessLogFormat.custom(JSON.stringify(ACCESS_LOG_FIELDS)),
    },
  });
}
