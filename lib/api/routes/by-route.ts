import { type RouteName, routeKeyOf } from '../contract/definition.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Endpoint } from './endpoint.js';

type CreateEndpoint = (runtime: Runtime) => Endpoint;

/** Several routes in one function. It goes by the route that the gateway authorized, and never by the caller's path. */
export function byRoute(routes: Partial<Record<RouteName, CreateEndpoint>>): CreateEndpoint {
  return (runtime) => {
    const endpoints = new Map(
      Object.entries(routes).map(([name, create]) => [routeKeyOf(name as RouteName), create(runtime)]),
    );
    return async (event, context) => {
      const endpoint = endpoints.get(event.routeKey ?? '');
      if (!endpoint) throw new Error(`This function does not serve the route ${event.routeKey}.`);
      return endpoint(event, context);
    };
  };
}
