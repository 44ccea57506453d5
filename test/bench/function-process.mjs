// The process that is measured: one bundle, called one event at a time.
const [bundleUrl] = process.argv.slice(2);
let handler;

const cpuMsSoFar = () => {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
};

async function run({ events, timeoutMs = 20_000, idleMs = 0 }) {
  if (idleMs > 0) skipTime(idleMs);
  const latenciesMs = [];
  const cpuBeforeMs = cpuMsSoFar();
  let loadCpuMs = 0;
  let response;
  for (const event of events) {
    const startedAtMs = performance.now();
    const deadlineMs = Date.now() + timeoutMs;
    if (!handler) {
      ({ handler } = await import(bundleUrl));
      loadCpuMs = cpuMsSoFar() - cpuBeforeMs;
      process.getBuiltinModule('fs').writeSync(4, 'loaded');
    }
    const context = { awsRequestId: '8f2c1b7e-5d3a-4c69-9e10-7a4b6d2f0c85', functionName: 'bench' };
    response = await handler(event, { ...context, getRemainingTimeInMillis: () => deadlineMs - Date.now() });
    latenciesMs.push(performance.now() - startedAtMs);
    if (response?.statusCode >= 300 || response?.batchItemFailures?.length > 0) {
      throw new Error(`${bundleUrl} responded with ${JSON.stringify(response).slice(0, 500)}`);
    }
  }
  const totalCpuMs = cpuMsSoFar();
  const memory = { residentMb: process.memoryUsage.rss() / 2 ** 20, peakMb: process.resourceUsage().maxRSS / 1024 };
  return { response, latenciesMs, cpuMs: (totalCpuMs - cpuBeforeMs) / events.length, loadCpuMs, totalCpuMs, ...memory };
}

// As after a freeze: the clock has moved on, and no timer has run.
function skipTime(skippedMs) {
  const { now } = Date;
  Date.now = () => now() + skippedMs;
}

async function runProfiled(job) {
  const session = new (process.getBuiltinModule('inspector/promises').Session)();
  session.connect();
  await session.post('Profiler.enable');
  await session.post('Profiler.start');
  await run(job);
  return session.post('Profiler.stop');
}

// Lambda's runtime client has loaded these, and opened its output, before it loads a handler.
for (const name of ['async_hooks', 'http', 'net', 'os', 'util', 'worker_threads']) process.getBuiltinModule(name);
process.stdout.write('');
performance.now();
// An uncaught error would print the minified bundle's whole line.
process.on('message', async (job) =>
  process.send(await (job.isProfiled ? runProfiled : run)(job).catch((error) => ({ error: String(error) }))),
);
process.on('disconnect', () => process.exit());
process.send('ready');
