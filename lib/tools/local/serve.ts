import { createServer, type IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FUNCTION_NAMES, FUNCTIONS, type FunctionName, functionOf } from '../../api/contract/definition.js';
import { toEnvironment } from '../../api/index.js';
import { type HttpResponse, splitAt } from '../../idempotency/internal.js';
import { listen } from '../../shared/listen.js';
import { functionFolder } from '../../shared/package-files.js';
import { newIdempotencyKey } from '../../shared/timed-key.js';
import { UserError } from '../../shared/user-error.js';
import { type LocalConfig, readLocalConfig } from './config.js';
import { startPostingEvents } from './events.js';
import { forward, gatewayError, routeOf } from './gateway.js';
import { LocalFunction } from './local-function.js';
import { fileAt, findRoute } from './routes.js';
import { sandboxRoutes } from './sandbox-routes.js';
import { startReconciler } from './schedule.js';
import { openStorage } from './storage.js';

// A web page can point a name of its own at 127.0.0.1, and would then be allowed to call an API that checks nobody.
const LOCAL_HOST = /^(127(\.\d+){3}|\[::1\]|([\w-]+\.)*localhost|host\.docker\.internal)(:\d+)?$/i;

/** Serves the API until a signal comes. Rejects with a `UserError` if it cannot start or its DynamoDB ends. */
export async function serve(): Promise<void> {
  const config = readLocalConfig(process.env);
  const server = createServer({ keepAliveTimeout: 65_000 });
  const port = await listen(server, config.port).catch((error) => {
    const cause = error.code === 'EADDRINUSE' ? 'is in use' : `cannot be opened (${error.code})`;
    throw new UserError(`Port ${config.port} ${cause}. Free it, or set PORT to another.`);
  });

  const url = `http://127.0.0.1:${port}`;
  const ready = start(config, url);
  server.on('request', async (request, response) => {
    const { statusCode, headers, body } = await ready
      .then(({ respond }) => respond(request))
      .catch((error) => gatewayError(500, String(error)));
    response.writeHead(statusCode, { ...headers, 'Content-Length': Buffer.byteLength(body) }).end(body);
  });
  const { embedded } = await ready;

  const stopped = stopRequested();
  console.log(greeting(url, config));

  // Ctrl-C reaches DynamoDB Local too, and perhaps first.
  const failure = await Promise.race([stopped, embedded?.ended.then((why) => sleep(200, why)) ?? stopped]);
  await embedded?.stop();
  if (failure) throw new UserError(`DynamoDB Local ended (${failure}). Start again: your data is kept.`);
}

async function start(config: LocalConfig, url: string) {
  const storage = await openStorage(config);
  const environment = {
    ...storage.connection,
    ...toEnvironment({ ...storage.settings, sandboxUrl: `${url}/sandbox` }),
  };
  const entries = FUNCTION_NAMES.map((name) => {
    const timeoutMs = (config.timeoutSeconds ?? FUNCTIONS[name].timeoutSeconds) * 1000;
    return [name, new LocalFunction(name, join(functionFolder(name), 'index.js'), timeoutMs, environment)];
  });
  const functions: Record<FunctionName, LocalFunction> = Object.fromEntries(entries);
  await Promise.all([functions.createPayment.grow(), startReconciler(functions.reconcile, config, storage)]);
  if (config.eventsUrl) await startPostingEvents(config.eventsUrl, storage);
  const pages = [fileAt('/openapi.json', 'application/json')];
  if (config.mode === 'sandbox') pages.push(...sandboxRoutes(storage));

  async function respond(request: IncomingMessage): Promise<HttpResponse> {
    const [path, query] = splitAt('?', request.url ?? '');
    const target = routeOf(request.method, path);
    // The webhook checks a signature, so it may come through a tunnel.
    if (target?.route.scope !== null && !LOCAL_HOST.test(request.headers.host ?? '')) {
      return gatewayError(403, 'Call this server as 127.0.0.1 or localhost.');
    }
    if (target) {
      return forward(request, { ...target, path, query }, functions[functionOf(target.route.name)], config.tenant);
    }
    const page = findRoute(pages, request.method, path);
    if (page) return page.route.respond({ ...Object.fromEntries(new URLSearchParams(query)), ...page.pathParameters });
    return gatewayError(404, path === '/' ? 'The playground needs the sandbox. Unset STRIPE_SECRET_KEY.' : 'Not Found');
  }
  return { respond, embedded: storage.embedded };
}

function stopRequested(): Promise<undefined> {
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve(undefined));
    // npm passes a signal on to the shell that it put between us, which ends without passing it further.
    const { ppid, env } = process;
    if (env.npm_lifecycle_event === 'start' || env.npm_lifecycle_event === 'npx') {
      setInterval(() => process.ppid !== ppid && resolve(undefined), 100);
    }
  });
}

function greeting(url: string, { mode, dynamoDBUrl, dataFolder }: LocalConfig): string {
  const provider = mode === 'sandbox' ? 'the sandbox, which moves no money' : `Stripe, in ${mode} mode`;
  return `Listening on ${url}
Provider: ${provider}. Data: ${dynamoDBUrl ?? dataFolder}

Take a payment. Send it again, and you get the same response and no second charge:

  curl -i ${url}/payments -H 'Content-Type: application/json' \\
    -H 'Idempotency-Key: ${newIdempotencyKey()}' \\
    -d '{"amount": 1999, "currency": "usd", "paymentMethod": "pm_card_visa"}'
${mode === 'sandbox' ? `\nOr watch it happen in a browser: ${url}/\n` : ''}`;
}
