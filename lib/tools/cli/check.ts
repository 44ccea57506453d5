import { readFile } from 'node:fs/promises';
import { KEY_HEADER, textOf } from '../../idempotency/internal.js';
import { httpEndpoint } from '../checker/http-endpoint.js';
import { PLANNED_REQUESTS, type Probe, probe } from '../checker/probe.js';
import { type Finding, judge } from '../checker/rules.js';
import { type Command, EXIT, parse, usageError } from './command.js';
import { AUTH_HELP, AUTH_OPTIONS, authorizationFor, toUrl } from './connection.js';
import { TEST_PAYMENT } from './pay.js';
import { plain, printJson, printRows } from './terminal.js';

const OPTIONS = {
  ...AUTH_OPTIONS,
  body: { type: 'string' },
  header: { type: 'string', multiple: true },
  effects: { type: 'string' },
  live: { type: 'boolean' },
  'ietf-only': { type: 'boolean' },
} as const;

const HEADINGS = { ietf: 'The IETF draft', extra: 'Extras of idempotent-payments', aws: 'On AWS' } as const;

const BLIND_SPOT =
  'Effects were not counted. An endpoint that runs again, but sends the first response, looks correct from outside.\n' +
  'To rule that out, give --effects a URL that counts them.\n';

export const check: Command = {
  help: `Usage: idempotent-payments check <url of a POST route> [options]
       idempotent-payments check --stack <name> [--wait <seconds>] [--token, --region, --json]

Tests any endpoint against the Idempotency-Key contract, with ${PLANNED_REQUESTS} requests. A correct one acts on 2 of them.
If duplicates are throttled, it tries up to 3 smaller bursts, and a correct endpoint acts once on each.

  --body <text or @file>  A request that succeeds. Default: 1.00 USD on a test card.
  --header "Name: value"  May be repeated.
  --effects <url>         A GET that tells how many effects (charges, rows) there have been: 7, or {"count": 7}.
                          Without it, a second run that sends the first response cannot be seen.
  --live                  Go on after a response that says livemode: true.
  --ietf-only             Let only the IETF draft's rules decide the exit code.
${AUTH_HELP}

With --stack it tests a deployed sandbox or test stack, and refuses a live one. It counts charges at the provider,
calls every route, and waits for an event and a metric: 240 seconds for each, or --wait. To receive the event it makes
a rule and a queue, which it removes again.

Exit codes: 0 every rule holds; 1 one does not, or the check stopped early; 2 bad usage.`,

  async run(parameters) {
    const isOfStack = parameters.some((parameter) => /^--stack(=|$)/.test(parameter));
    const { seen, onAws = [], values } = await (isOfStack ? runOnStack(parameters) : runOnUrl(parameters));
    const findings = seen.kind === 'observed' ? [...judge(seen), ...onAws] : [];
    const stopped = seen.kind === 'stopped' ? `Stopped: ${seen.reason}` : undefined;
    const counts = ({ source }: Finding) => source === 'ietf' || !values['ietf-only'];
    const passed = !stopped && !findings.some((finding) => finding.result === 'FAIL' && counts(finding));
    const effectsCounted = isOfStack || values.effects !== undefined;
    if (values.json) printJson({ passed, stopped, effectsCounted, findings });
    else if (stopped) console.log(plain(stopped));
    else printReport({ findings, effectsCounted, passed });
    return passed ? EXIT.ok : EXIT.failed;
  },
};

type Report = { findings: readonly Finding[]; effectsCounted: boolean; passed: boolean };

interface Run {
  readonly seen: Probe;
  readonly onAws?: readonly Finding[];
  readonly values: { readonly json?: boolean; readonly effects?: string; readonly 'ietf-only'?: boolean };
}

async function runOnUrl(parameters: string[]): Promise<Run> {
  const { values, positionals } = parse(parameters, OPTIONS, 'URL');
  const url = toUrl(positionals[0] ?? '');
  const effectsUrl = values.effects === undefined ? undefined : toUrl(values.effects);
  const headers = toHeaders(values.header ?? []);
  const body = values.body?.startsWith('@') ? await readBodyFile(values.body.slice(1)) : values.body;
  const authorization = headers.has('Authorization') ? {} : await authorizationFor(url, values);
  const endpoint = httpEndpoint({ url, effectsUrl, headers, authorization });

  console.error(
    `Sending ${PLANNED_REQUESTS} requests to ${plain(url.origin + url.pathname)}. A correct endpoint acts on 2 of them.\n`,
  );
  return { values, seen: await probe(endpoint, body ?? JSON.stringify(TEST_PAYMENT), { goesOnWhenLive: values.live }) };
}

async function runOnStack(parameters: string[]): Promise<Run> {
  const { values } = parse(parameters, { ...AUTH_OPTIONS, stack: { type: 'string' }, wait: { type: 'string' } });
  if (!/^\d{1,4}$/.test(values.wait ?? '0')) throw usageError('--wait must be a whole number of seconds, below 10000.');
  // Loaded here, so that the other commands do not wait for the AWS SDK.
  const { checkStack } = await import('../checker/stack/stack-check.js');
  console.error('Checking the stack. Its event and its metric can take a few minutes to arrive.\n');
  const authorize = (url: URL, region: string) => authorizationFor(url, { ...values, region });
  return { values, ...(await checkStack({ ...values, authorize, waitMs: 1000 * Number(values.wait ?? 240) })) };
}

function printReport({ findings, effectsCounted, passed }: Report): void {
  for (const [source, heading] of Object.entries(HEADINGS)) {
    const ofSource = findings.filter((finding) => finding.source === source);
    if (ofSource.length === 0) continue;
    console.log(heading);
    printRows(ofSource.map(({ result, rule, saw }) => ['', result, rule, saw]));
    console.log();
  }
  if (!effectsCounted) console.log(BLIND_SPOT);
  console.log(passed ? 'Passed.' : 'Failed.');
}

function toHeaders(lines: readonly string[]): Headers {
  const headers = new Headers();
  for (const line of lines) {
    const [, name = '', value = ''] = /^([^:]*):(.*)$/s.exec(line) ?? [];
    try {
      headers.append(name.trim(), value);
    } catch {
      throw usageError('--header must be "Name: value", in ASCII.');
    }
  }
  if (headers.has(KEY_HEADER)) throw usageError(`The check sets ${KEY_HEADER} itself.`);
  if (!headers.has('Content-Type')) headers.set('Content-Type', 'application/json');
  return headers;
}

async function readBodyFile(path: string): Promise<string> {
  try {
    return textOf(await readFile(path));
  } catch (error) {
    throw usageError(`--body: ${path} cannot be read as UTF-8 text (${(error as NodeJS.ErrnoException).code}).`);
  }
}
