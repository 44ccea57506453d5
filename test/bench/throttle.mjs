// Holds a process to a share of one CPU, as Lambda's control group does, but with signals, which need no privilege.
import { parentPort, workerData } from 'node:worker_threads';
import { cpuMsOf } from './cpu.mjs';

const PERIOD_MS = 20;
const POLL_MS = 0.5;
const { pid, cpuShare, isOn } = workerData;
const quotaMs = PERIOD_MS * cpuShare;

parentPort.postMessage('ready');
Atomics.wait(isOn, 0, 0);
let allowedMs = cpuMsOf(pid) + quotaMs;
let periodEndsAtMs = performance.now() + PERIOD_MS;
let isStopped = false;
while (Atomics.wait(isOn, 0, 1, POLL_MS) === 'timed-out') {
  const usedMs = cpuMsOf(pid);
  if (performance.now() >= periodEndsAtMs) {
    periodEndsAtMs += PERIOD_MS;
    // An unused quota is lost, and an overrun is paid back.
    allowedMs = Math.min(allowedMs, usedMs) + quotaMs;
  }
  const mustStop = usedMs >= allowedMs;
  if (mustStop !== isStopped) process.kill(pid, mustStop ? 'SIGSTOP' : 'SIGCONT');
  isStopped = mustStop;
}
process.kill(pid, 'SIGCONT');
