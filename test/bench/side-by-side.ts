import { OURS } from './contenders.js';
import { newPayments } from './events.js';
import { startInstance, withInstance } from './instance.js';
import { inTurn, median, printTable, rounded, spread } from './statistics.js';

const WARM_UP_STEP = 50;

const MEASURES = {
  cold: 'Cold, ms',
  coldThrottled: 'Cold, with the handler throttled, ms',
  coldAllThrottled: 'Cold, with loading throttled too, ms',
  coldCpu: 'Cold, CPU ms',
  coldReplay: 'Cold replay, ms',
  warm: 'Warm, ms',
  newCpu: 'Warm, CPU ms',
  replayCpu: 'Warm replay, CPU ms',
};

/** Prints one table, and returns each contender's medians divided by ours. */
export async function compare(title, contenders, backend, plan) {
  const entries = Object.entries(contenders).map(([name, contender]) => ({
    name,
    contender,
    ...Object.fromEntries(Object.keys(MEASURES).map((measure) => [measure, []])),
  }));
  // This order also warms DynamoDB Local before a cold start is timed against it.
  await measureWarm(entries, backend, plan);
  await backend.withDelays(() => measureCold(entries, backend, plan));

  const ours = entries.find(({ name }) => name === OURS);
  const ratio = (entry, measure) => rounded(median(entry[measure]) / median(ours[measure]));
  const row = (label, cell) => ({ '': label, ...Object.fromEntries(entries.map((each) => [each.name, cell(each)])) });
  printTable(title, [
    ...Object.entries(MEASURES).map(([measure, label]) =>
      row(label, (entry) => spread(entry[measure]) + (entry === ours ? '' : `, ${ratio(entry, measure)}×`)),
    ),
    row('DynamoDB calls: new, replay', ({ calls }) => calls.join(', ')),
  ]);
  return (name, measure) =>
    ratio(
      entries.find((entry) => entry.name === name),
      measure,
    );
}

async function measureWarm(entries, backend, { warmUp, rounds, batch }) {
  function sendNew({ instance, sent }, count) {
    sent.push(...newPayments(count));
    return instance.run(sent.slice(-count));
  }
  const replayOldest = ({ instance, sent }, count) => instance.run(sent.splice(0, count));

  for (const entry of entries)
    Object.assign(entry, { instance: await startInstance(entry.contender, backend), sent: [] });
  try {
    for (let sent = 0; sent < warmUp; sent += WARM_UP_STEP) {
      await Promise.all(
        entries.map((entry) => sendNew(entry, WARM_UP_STEP).then(() => replayOldest(entry, WARM_UP_STEP))),
      );
    }
    for (const entry of inTurn(entries, rounds)) {
      entry.newCpu.push((await sendNew(entry, batch)).cpuMs);
      entry.replayCpu.push((await replayOldest(entry, batch)).cpuMs);
    }
    for (const entry of inTurn(entries, rounds)) {
      entry.warm.push(...(await backend.withDelays(() => entry.instance.run(newPayments(5)))).latenciesMs);
    }
    for (const entry of entries) {
      const countCalls = async (send) => (await backend.callsDuring(() => send(entry, 1))).dynamoDB.length;
      entry.calls = [await countCalls(sendNew), await countCalls(replayOldest)];
    }
  } finally {
    await Promise.all(entries.map(({ instance }) => instance.stop()));
  }
}

async function measureCold(entries, backend, { coldRuns }) {
  for (const entry of inTurn(entries, coldRuns)) {
    const events = newPayments(1);
    const runs = {
      cold: (instance) => instance.run(events),
      coldReplay: (instance) => instance.run(events),
      coldThrottled: (instance) => instance.runThrottled(newPayments(1), 'loaded'),
      coldAllThrottled: (instance) => instance.runThrottled(newPayments(1), 'start'),
    };
    for (const [measure, run] of Object.entries(runs)) {
      const { latenciesMs, cpuMs } = await withInstance(entry.contender, backend, run);
      entry[measure].push(...latenciesMs);
      if (measure === 'cold') entry.coldCpu.push(cpuMs);
    }
  }
}
