import { execFileSync } from 'node:child_process';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { buildAll } from '../../lib/tools/build/build.js';
import { deployedNode } from '../support/deployed-node.js';
import { startBackend, startShared } from './backend.js';
import { middlewareContenders, PEER, paymentContenders, TUNED_PEER, TWO_CALL_PEER } from './contenders.js';
import { cost, idleCost } from './cost.js';
import { memory } from './memory.js';
import { profile } from './profile.js';
import { routes } from './routes.js';
import { runner } from './runner.js';
import { SERVERS, servers } from './servers.js';
import { compare } from './side-by-side.js';
import { sizes } from './sizes.js';
import { sockets } from './sockets.js';
import { sqs } from './sqs.js';

const FULL = { coldRuns: 21, warmUp: 1000, rounds: 9, batch: 100 };
const QUICK = { coldRuns: 7, warmUp: 400, rounds: 7, batch: 50 };

const payment = async (backend, plan = FULL) => compare('A payment', await paymentContenders(), backend, plan);

const PARTS = {
  payment,
  middleware: async (backend) => compare('The middleware and one write', await middlewareContenders(), backend, QUICK),
  sqs,
  servers,
  routes,
  sizes,
  sockets,
  memory,
  cost: (backend) => cost(backend).then(() => runPart(idleCost)),
  profile,
  runner,
};

const { values, positionals } = parseArgs({ options: { quick: { type: 'boolean' } }, allowPositionals: true });
const oneServer = Object.keys(SERVERS).map((name) => [name, (backend) => servers(backend, [name], ['1 KB'])]);
const NAMED = { ...PARTS, ...Object.fromEntries(oneServer) };
const unknown = positionals.find((name) => !Object.hasOwn(NAMED, name));
if (unknown) {
  console.error(`There is no part "${unknown}". The parts are ${Object.keys(NAMED).join(', ')}.`);
  process.exit(2);
}

const [shared] = await Promise.all([startShared(), buildAll()]);

/** Each part gets an empty database, so that none pays for what another has stored. */
async function runPart(part, ...options) {
  const backend = await startBackend(shared);
  return part(backend, ...options).finally(backend.stop);
}

async function runQuick() {
  const ratioOf = await runPart(payment, QUICK);
  const ratios = {
    coldPayment: ratioOf(PEER, 'cold'),
    coldPaymentTuned: ratioOf(TUNED_PEER, 'cold'),
    coldPaymentThrottled: ratioOf(TUNED_PEER, 'coldThrottled'),
    coldPaymentAllThrottled: ratioOf(TUNED_PEER, 'coldAllThrottled'),
    coldPaymentTwoCalls: ratioOf(TWO_CALL_PEER, 'cold'),
    warmPaymentTwoCalls: ratioOf(TWO_CALL_PEER, 'warm'),
    newPaymentCpuTuned: ratioOf(TUNED_PEER, 'newCpu'),
    ...(await runPart(sqs, 3)),
    ...(await runPart(servers, ['expressPostgres', 'expressRedis'], ['1 KB'])),
  };
  console.log(`\n${JSON.stringify(ratios)}`);
}

try {
  const version = execFileSync(deployedNode(), ['--version'], { encoding: 'utf8' }).trim();
  console.log(`Node ${version}, ${cpus().length} cores, ${process.arch}. Medians, with quartiles.`);
  if (values.quick) await runQuick();
  else for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS)) await runPart(NAMED[name]);
} finally {
  await shared.dynamoDBLocal.stop();
}
