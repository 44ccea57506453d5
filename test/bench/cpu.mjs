import { readdirSync, readFileSync } from 'node:fs';

/** The CPU time of all of another process's threads, from Linux's scheduler. One that has ended has none. */
export function cpuMsOf(pid) {
  try {
    const nanosecondsOf = (task) => Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'), 10);
    return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + nanosecondsOf(task), 0) / 1e6;
  } catch (error) {
    if (error.code === 'ENOENT' && process.platform === 'linux') return 0;
    throw error;
  }
}
