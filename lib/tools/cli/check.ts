import { readFileSync } from 'node:fs';
import { Option } from '@commander-js/extra-typings';
import { textOf } from '../../idempotency/internal.js';
import { KEY_HEADER } from '../../shared/key-header.js';
import { httpEndpoint } from '../checker/http-endpoint.js';
import { CheckStopped, PLANNED_REQUESTS, probe } from '../checker/probe.js';
import { type Finding, judge } from '../checker/rules.js';
import { plain, printJson, printRows } from '../terminal.js';
import { EXIT, usageError } from './command.js';
import { type ApiOptions, authorizationFor, signedCommand, toUrl } from './connection.js';
import { TEST_PAYMENT } from './pay.js';

const HEADINGS = { ietf: 'The IETF draft', extra: 'Extras of idempotent-payments', aws: 'On AWS' } as const;

const BLIND_SPOT =
  'Effects were not counted. An endpoint that runs again, but sends the first response, looks correct from outside.\n' +
  'To rule that out, give --effects a URL that counts them.\n';

const STACK = new Option(
  '--stack <name>',
  'Test a deployed sandbox or test stack instead: every route, an event and a metric. It makes a rule and a queue to receive the event, and removes them again.',
).conflicts(['body', 'header', 'effects', 'live', 'ietfOnly']);

export const check = signedCommand('check')
  .description(`Test any POST route against the Idempotency-Key contract, with about ${PLANNED_REQUESTS} requests.`)
  .argument('[url]', 'The route.', toUrl)
  .option('--body <text or @file>', 'A request that succeeds. Default: 1.00 USD on a test card.', toBody)
  .option('--header <Name: value>', 'May be repeated.', addHeader)
  .option('--effects <url>', 'A GET that counts the effects so far (charges, rows): 7, or {"count": 7}.', toUrl)
  .option('--live', 'Go on after a response that says livemode: true.')
  .option('--ietf-only', "Let only the IETF draft's rules decide the exit code.")
  .addOption(STACK)
  .option('--wait <seconds>', "How long to wait for the stack's event, and for its metric. Default: 240.")
  .action(async (url, options) => {
    const { stack, effects, ietfOnly, json } = options;
    if (Boolean(url) === (stack !== undefined)) throw usageError('Give either a URL or --stack.');
    if (url && options.wait !== undefined) throw usageError('--wait needs --stack.');
    const result = await (url ? checkUrl(url, options) : checkOnAws(options)).catch((error) => {
      if (error instanceof CheckStopped) return error;
      throw error;
    });
    const [findings, stopped] = result instanceof CheckStopped ? [[], `Stopped: ${result.message}`] : [result];
    const hasFailed = ({ result, source }: Finding) => result === 'FAIL' && (source === 'ietf' || !ietfOnly);
    const passed = !stopped && !findings.some(hasFailed);
    const effectsCounted = !url || effects !== undefined;
    if (!passed) process.exitCode = EXIT.failed;
    if (json) return printJson({ passed, stopped, effectsCounted, findings });
    if (stopped) return console.log(plain(stopped));

    for (const [source, heading] of Object.entries(HEADINGS)) {
      const rows = findings
        .filter((each) => each.source === source)
        .map(({ result, rule, saw }) => ['', result, rule, saw]);
      if (rows.length === 0) continue;
      console.log(heading);
      printRows([...rows, []]);
    }
    if (!effectsCounted) console.log(BLIND_SPOT);
    console.log(passed ? 'Passed.' : 'Failed.');
  });

async function checkUrl(
  url: URL,
  options: ApiOptions & { body?: string; header?: Headers; effects?: URL; live?: true },
) {
  const { body = JSON.stringify(TEST_PAYMENT), header: headers = new Headers(), effects, live } = options;
  const authorization = headers.has('Authorization') ? {} : await authorizationFor(url, options);
  const shown = plain(url.origin + url.pathname);
  console.error(`Sending ${PLANNED_REQUESTS} requests to ${shown}. A correct endpoint acts on 2 of them.\n`);
  const endpoint = httpEndpoint({ url, effectsUrl: effects, headers, authorization });
  return judge(await probe(endpoint, body, { goesOnWhenLive: live }));
}

async function checkOnAws({ wait = '240', ...options }: ApiOptions & { stack?: string; wait?: string }) {
  if (!/^\d{1,4}$/.test(wait)) throw usageError('--wait must be a whole number of seconds, below 10000.');
  // Loaded here, so that the other commands do not wait for the AWS SDK.
  const { checkStack } = await import('../checker/stack/stack-check.js');
  console.error('Checking the stack. Its event and its metric can take a few minutes to arrive.\n');
  return checkStack(options, (url, region) => authorizationFor(url, { ...options, region }), 1000 * Number(wait));
}

function addHeader(line: string, headers = new Headers()): Headers {
  const [, name = '', value = ''] = /^([^:]*):(.*)$/s.exec(line) ?? [];
  try {
    headers.append(name.trim(), value);
  } catch {
    throw usageError('--header must be "Name: value", in ASCII.');
  }
  if (headers.has(KEY_HEADER)) throw usageError(`The check sets ${KEY_HEADER} itself.`);
  return headers;
}

function toBody(text: string): string {
  try {
    return text.startsWith('@') ? textOf(readFileSync(text.slice(1))) : text;
  } catch (error) {
    throw usageError(`--body: ${text.slice(1)} cannot be read as UTF-8 (${(error as NodeJS.ErrnoException).code}).`);
  }
}
