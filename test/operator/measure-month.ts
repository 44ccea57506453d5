// Prints what one month's export and verify cost as the table grows. Run it with tsx, after `npm run build`.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { BatchWriteCommand } from '@aws-sdk/lib-dynamodb';
import { forEachAtMost } from '../../lib/shared/for-each-at-most.js';
import { hexTime, newOperationId } from '../../lib/shared/ids.js';
import { packagePath } from '../../lib/shared/package-files.js';
import { startTestDatabase } from '../../lib/testing/index.js';
import { startRunner } from '../support/runner.js';
import { startStripeServer } from '../support/stripe-server.js';
import { PAYMENTS } from './format-1-shop.js';

const PAYMENTS_A_MONTH = 10_000;
const HEAP_LIMIT = '--max-old-space-size=64';
const REPORT_USAGE =
  'data:text/javascript,process.on("exit",()=>console.error(JSON.stringify(process.resourceUsage())))';
const JANUARY = '--from 2026-01 --to 2026-01';

const [database, stripe] = await Promise.all([startTestDatabase(), startStripeServer()]);
const env = { ...database.environment, STRIPE_SECRET_KEY: stripe.model.secretKey, STRIPE_API_URL: stripe.url };

async function measure(command) {
  database.faults.calls.length = 0;
  const startedAtMs = Date.now();
  const parameters = [HEAP_LIMIT, '--import', REPORT_USAGE, packagePath('dist/cli.js'), ...command.split(' ')];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, parameters, { env });
  const [summary, usage] = stderr.trim().split('\n').slice(-2);
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(usage);
  const figures = [
    `${((Date.now() - startedAtMs) / 1000).toFixed(1)} s`,
    `${((userCPUTime + systemCPUTime) / 1e6).toFixed(1)} s of CPU`,
    `${Math.round(maxRSS / 1024)} MB`,
    `${database.faults.calls.length} DynamoDB calls`,
  ];
  console.log(`  ${command}: ${figures.join(', ')}. ${(stdout.trim() || summary).split('\n').at(-1)}`);
}

try {
  // One real payment is the pattern for the others.
  const runner = await startRunner(env);
  await runner.pay();
  await runner.stop();
  const item = (await database.items(PAYMENTS)).find(({ kind }) => kind === 'payment');
  const [{ id, created, latest_charge, ...intent }] = stripe.model.intents;

  function copyAt(atMs) {
    const paymentId = `pay_${newOperationId(atMs).replaceAll('-', '')}`;
    const metadata = { ...intent.metadata, idempotent_payments_payment: paymentId };
    const providerId = stripe.model.addIntent({ ...intent, metadata }, atMs).id;
    const times = { succeededAtMs: atMs, successSeenAtMs: atMs, checkAt: hexTime(atMs) };
    const ids = { pk: `${item.tenant}#${paymentId}`, id: paymentId, paymentId, providerId };
    return { PutRequest: { Item: { ...item, ...times, ...ids } } };
  }

  for (let month = 0; month < 10; month++) {
    const batches = Array.from({ length: PAYMENTS_A_MONTH / 25 }, (_, batch) =>
      Array.from({ length: 25 }, (_, index) => copyAt(Date.UTC(2026, month) + (batch * 25 + index) * 200_000)),
    );
    await forEachAtMost(2, batches, (batch) =>
      database.documents.send(new BatchWriteCommand({ RequestItems: { [PAYMENTS]: batch } })),
    );
    if (month !== 0 && month !== 9) continue;
    console.log(`A table of ${(month + 1) * PAYMENTS_A_MONTH} payments`);
    await measure(`export movements ${JANUARY} --output /dev/null`);
    await measure(`verify ${JANUARY}`);
    await measure(`export payments ${JANUARY} --output /dev/null`);
  }
  await measure('export movements --from 2026-01 --to 2026-10 --output /dev/null');
} finally {
  stripe.stop();
  await database.stop();
}
