import { Command } from '@commander-js/extra-typings';
import { PaymentsClient } from '../../client/index.js';
import { type Authorization, awsScopeOf } from '../../client/internal.js';
import { UserError } from '../../shared/user-error.js';
import { JSON_OPTION, usageError } from './command.js';

export const signedCommand = (name: string) =>
  new Command(name)
    .option('--token <token>', "A bearer token (or set PAYMENTS_TOKEN). Locally, any tenant's name.")
    .option('--region <region>', 'Without a token, calls to AWS are signed. Give this for a domain of your own.')
    .addOption(JSON_OPTION);

export const apiCommand = (name: string) =>
  signedCommand(name)
    .option('--url <url>', 'The API (or set PAYMENTS_URL). Default: the local runner.')
    .option('--timeout <seconds>', 'How long to keep retrying. Default: 60.');

export interface ApiOptions {
  readonly url?: string;
  readonly token?: string;
  readonly region?: string;
  readonly timeout?: string;
}

export function toUrl(text: string): URL {
  if (/^https?:\/\//i.test(text.trim()) && URL.canParse(text)) return new URL(text);
  throw usageError(`"${text}" is not a URL. It must start with https:// or http://.`);
}

/** AWS credentials are only read, and a session token only sent, for an AWS host or where `--region` asks for it. */
export async function authorizationFor(url: URL, options: ApiOptions): Promise<Authorization> {
  const { token = process.env.PAYMENTS_TOKEN, region } = options;
  if (token) return { token };
  if (!region && !awsScopeOf(url)) return {};
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const { defaultProvider } = await import('@aws-sdk/credential-provider-node');
  const provider = defaultProvider();
  const credentials = () =>
    provider().catch((error) => {
      throw new UserError(`No AWS credentials were found (${error.message}). Set AWS_PROFILE, or pass --token.`);
    });
  return { credentials, region };
}

export async function connect(values: ApiOptions): Promise<{ client: PaymentsClient; signal: AbortSignal }> {
  const { PAYMENTS_URL, PORT } = process.env;
  const url = toUrl(values.url ?? (PAYMENTS_URL || `http://127.0.0.1:${PORT || 3000}`));
  const seconds = Number(values.timeout ?? 60);
  if (!(seconds > 0 && seconds <= 86400)) throw usageError('--timeout must be above 0 and at most 86400 seconds.');

  // A server that was never there cannot have done anything, and waiting a minute for it helps nobody.
  const stop = new AbortController();
  let mayHaveArrived = false;
  const fetchOrStop: typeof fetch = async (...request) => {
    try {
      return await fetch(...request);
    } catch (error) {
      const code = (error as { cause?: { code?: string } }).cause?.code;
      if (!mayHaveArrived && (code === 'ECONNREFUSED' || code === 'ENOTFOUND')) {
        const message = `Nothing listens at ${url.origin} (${code}), so nothing was sent now: start it, or pass --url`;
        stop.abort(new UserError(message));
      }
      throw error;
    } finally {
      mayHaveArrived = true;
    }
  };
  process.once('SIGINT', () => stop.abort(new Error('Interrupted')));
  const options = { url: url.href, timeoutMs: seconds * 1000, fetch: fetchOrStop };
  return { client: new PaymentsClient({ ...options, ...(await authorizationFor(url, values)) }), signal: stop.signal };
}
