import { fork } from 'node:child_process';
import { once } from 'node:events';
import { pathToFileURL } from 'node:url';
import { Worker } from 'node:worker_threads';
import { FUNCTION_MEMORY_MB } from '../../lib/infra/functions.js';
import { packagePath } from '../../lib/shared/package-files.js';
import { deployedNode } from '../support/deployed-node.js';

export const MB_FOR_ONE_CPU = 1769;

/** Lambda gives a tenth of a function's memory to V8's young generation, and the rest to the old one. */
const heapOptions = (memoryMb) => [
  `--max-semi-space-size=${Math.floor(memoryMb / 20)}`,
  `--max-old-space-size=${Math.floor(memoryMb * 0.9)}`,
];

/** A fresh process on the deployed version of Node. Its first event loads the bundle, and so is a cold start. */
export async function startInstance({ bundle, environment, memoryMb = FUNCTION_MEMORY_MB }, backend) {
  const child = fork(packagePath('test/bench/function-process.mjs'), [pathToFileURL(bundle).href], {
    env: { ...backend.environment, ...environment },
    execPath: deployedNode(),
    execArgv: heapOptions(memoryMb),
    stdio: ['ignore', backend.logFile ?? 'ignore', 'inherit', 'ipc', 'pipe'],
  });
  const exited = once(child, 'exit');
  child.on('exit', () => child.emit('message', { error: `${bundle} ended.` }));
  await once(child, 'message');

  /** Sends the events one after another. It rejects if any of them fails. */
  async function run(events, options) {
    child.send({ events, ...options });
    const [result] = await once(child, 'message');
    if (result.error) throw new Error(result.error);
    return result;
  }

  /** Runs the events on the share of a CPU that Lambda gives this much memory. `from` is 'start' or 'loaded'. */
  async function runThrottled(events, from) {
    const isOn = new Int32Array(new SharedArrayBuffer(4));
    const turn = (value) => Atomics.notify(isOn.fill(value), 0);
    const workerData = { pid: child.pid, cpuShare: memoryMb / MB_FOR_ONE_CPU, isOn };
    const worker = new Worker(packagePath('test/bench/throttle.mjs'), { workerData, execArgv: [] });
    await once(worker, 'message');
    if (from === 'start') turn(1);
    else child.stdio[4].once('data', () => turn(1));
    return run(events).finally(() => Promise.all([once(worker, 'exit'), turn(2)]));
  }

  return {
    pid: child.pid,
    run,
    runThrottled,
    async stop() {
      child.kill();
      await exited;
    },
  };
}

export async function withInstance(contender, backend, use) {
  const instance = await startInstance(contender, backend);
  return use(instance).finally(instance.stop);
}
