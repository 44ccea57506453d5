import { REPLAYED_HEADER } from '../../shared/key-header.js';
import { type Burst, type Counted, isConclusive, type Observations } from './probe.js';
import { isProblem, isSame, looksThrottled, type Reply, statusOf, succeeded, tally } from './replies.js';

export interface Verdict {
  /** `skip`: this run gave no evidence either way. */
  readonly result: 'pass' | 'FAIL' | 'skip';
  readonly saw: string;
}

export interface Finding extends Verdict {
  readonly source: 'ietf' | 'extra' | 'aws';
  readonly rule: string;
}

type Rules = Record<string, (seen: Observations) => Verdict>;

export const pass = (saw: string): Verdict => ({ result: 'pass', saw });
export const fail = (saw: string): Verdict => ({ result: 'FAIL', saw });
export const verdict = (holds: boolean, saw: string): Verdict => (holds ? pass(saw) : fail(saw));
const skip = (saw: string): Verdict => ({ result: 'skip', saw });
const isReplay = ({ headers }: Reply) => headers.get(REPLAYED_HEADER) === 'true';
const isConflict = ({ status }: Reply) => status === 409;
const conflictsOf = (bursts: readonly Burst[]) => bursts.flatMap(({ duplicates }) => duplicates.filter(isConflict));
const resultsOf = ({ duplicates }: Burst) => duplicates.filter((reply) => !isConflict(reply) && !looksThrottled(reply));

const IETF_RULES: Rules = {
  'A retry gets the first response': ({ first, retry }) => sameAs(first, retry),
  'A retry has no effect': ({ retry }) => effectsAre(0, [retry]),
  'The key with another body gets 422': ({ changedBody }) => verdict(changedBody.status === 422, statusOf(changedBody)),
  'Duplicates at once get one response, or 409': oneResponsePerBurst,
  'Duplicates at once take effect once': ({ first, bursts }) => effectsAre(first.effects, bursts),
  'A missing key gets 400': ({ missingKey }) => verdict(missingKey.status === 400, statusOf(missingKey)),
  'A reused or missing key has no effect': ({ changedBody, missingKey }) => effectsAre(0, [changedBody, missingKey]),
  'A new key is a new request': newKeyRuns,
};

const EXTRA_RULES: Rules = {
  'A replay is the same bytes': ({ first, retry }) =>
    retry.body.equals(first.body) ? pass('the same') : fail('they differ'),
  [`Only a replay says ${REPLAYED_HEADER}`]: ({ first, retry }) =>
    verdict(isReplay(retry) && !isReplay(first), `first ${isReplay(first)}, replay ${isReplay(retry)}`),
  'A bare key is the same as a quoted one': ({ first, bareKey }) => sameAs(first, bareKey),
  'Reordered JSON is the same request': ({ first, reorderedBody }) =>
    reorderedBody ? sameAs(first, reorderedBody) : skip('the body is not JSON'),
  'A rejected request changes nothing': ({ first, afterChangedBody }) => sameAs(first, afterChangedBody),
  'A 409 has Retry-After': ({ bursts }) => allOf(conflictsOf(bursts), ({ headers }) => headers.has('Retry-After')),
  'An empty or overlong key gets 400': ({ emptyKey, overlongKey }) =>
    verdict(emptyKey.status === 400 && overlongKey.status === 400, tally([emptyKey, overlongKey])),
  'Errors are application/problem+json': ({ changedBody, missingKey, bursts }) =>
    allOf(
      [changedBody, missingKey, ...conflictsOf(bursts)].filter(({ status }) => status >= 400),
      isProblem,
    ),
  'None of these requests has an effect': (seen) =>
    effectsAre(0, [seen.bareKey, seen.reorderedBody, seen.afterChangedBody, seen.emptyKey, seen.overlongKey]),
};

export function judge(seen: Observations): Finding[] {
  const apply = (source: Finding['source'], rules: Rules) =>
    Object.entries(rules).map(([rule, decide]) => ({ source, rule, ...decide(seen) }));
  return [...apply('ietf', IETF_RULES), ...apply('extra', EXTRA_RULES)];
}

function sameAs(first: Reply, reply: Reply): Verdict {
  const holds = isSame(reply, first);
  return verdict(holds, `${statusOf(reply)}, ${holds ? 'the same' : 'another'} response`);
}

function allOf(replies: readonly Reply[], holds: (reply: Reply) => boolean): Verdict {
  if (replies.length === 0) return skip('there was none');
  return verdict(replies.every(holds), `${replies.filter(holds).length} of ${replies.length}`);
}

function effectsAre(expected: number | undefined, steps: readonly (Counted | undefined)[]): Verdict {
  const rises = steps.flatMap((step) => step?.effects ?? []);
  if (rises.length === 0) return skip('not visible without --effects');
  const wrong = rises.find((rise) => rise !== expected);
  if (wrong === undefined) return pass(`the count rose by ${expected}`);
  return fail(`the count rose by ${wrong}, not ${expected}`);
}

function oneResponsePerBurst({ bursts }: Observations): Verdict {
  const saw = bursts.map(({ duplicates }) => tally(duplicates)).join('; then ');
  const agrees = (burst: Burst) =>
    succeeded(burst.afterwards) && resultsOf(burst).every((reply) => isSame(reply, burst.afterwards));
  if (!bursts.every(agrees)) return fail(`${saw}; the responses differ`);
  if (!bursts.some(isConclusive)) return fail(`${saw}; even two at once crash it or are throttled`);
  return pass(saw);
}

function newKeyRuns({ first, bursts }: Observations): Verdict {
  if (first.effects !== undefined) {
    const ran = bursts.every(({ effects }) => effects !== 0);
    return verdict(ran, ran ? 'another effect' : 'no effect');
  }
  if (bursts.every(({ afterwards }) => succeeded(afterwards) && !isSame(afterwards, first))) {
    return pass('another response');
  }
  const results = bursts.flatMap(resultsOf);
  if (results.length > 0 && results.every(isReplay)) return fail("the first key's replay");
  return skip('no other response, so a second run would not show');
}
