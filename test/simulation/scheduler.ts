import crypto from 'node:crypto';
import { setImmediate as drainPromises } from 'node:timers/promises';

export const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3600_000];

const START_MS = Date.UTC(2027, 0, 1);
const MAX_STEPS = 300_000;

/** Also serves as the handle that `setTimeout` returns. */
class Step {
  constructor(atMs, action, actor) {
    this.atMs = atMs;
    this.action = action;
    this.actor = actor;
  }

  unref() {
    return this;
  }
}

/**
 * Runs one step at a time in virtual time. A step belongs to an actor, and the code sees the clock of that actor's
 * machine. A dead machine's steps are dropped, and a paused one's wait.
 */
export class Scheduler {
  nowMs = START_MS;
  /** Clients, networks and Stripe, whose clock is the true one. */
  outside = { machine: { skewMs: 0, pausedUntilMs: 0 } };
  current = this.outside;
  /** Latest first. */
  steps = [];

  after(delayMs, action, actor = this.outside) {
    return this.#insert(new Step(this.nowMs + Math.max(0, Math.ceil(delayMs)), action, actor));
  }

  #insert(step) {
    let [low, high] = [0, this.steps.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.steps[middle].atMs > step.atMs) low = middle + 1;
      else high = middle;
    }
    this.steps.splice(low, 0, step);
    return step;
  }

  cancel(step) {
    if (step) step.action = undefined;
  }

  sleep(delayMs) {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  sleepUntil(timeMs) {
    return this.sleep(timeMs - this.nowMs);
  }

  /** Runs `story` to its end, with time and chance under control, and returns its result. */
  async run(story, random) {
    const patches = [
      [Date, 'now', () => this.nowMs + this.current.machine.skewMs],
      [Math, 'random', random.next],
      [crypto, 'randomUUID', random.uuid],
      [globalThis.crypto, 'randomUUID', random.uuid],
      [globalThis, 'setTimeout', (action, delayMs = 0) => this.after(delayMs, action, this.current)],
      [globalThis, 'clearTimeout', this.cancel],
    ];
    const originals = patches.map(([owner, name]) => owner[name]);
    for (const [owner, name, patch] of patches) owner[name] = patch;
    let ending;
    this.after(0, () => Promise.allSettled([story()]).then(([result]) => (ending = result)));
    try {
      for (let count = 0; !ending; count++) {
        if (count === MAX_STEPS || this.steps.length === 0) throw new Error('The schedule does not end.');
        if (this.#takeStep(this.steps.pop())) await drainPromises();
      }
    } finally {
      for (const [index, [owner, name]] of patches.entries()) owner[name] = originals[index];
    }
    if (ending.status === 'rejected') throw ending.reason;
    return ending.value;
  }

  #takeStep(step) {
    const { machine } = step.actor;
    if (!step.action || machine.isDead) return false;
    this.nowMs = step.atMs;
    if (machine.pausedUntilMs > this.nowMs) {
      this.#insert(Object.assign(step, { atMs: machine.pausedUntilMs }));
      return false;
    }
    this.current = step.actor;
    step.action();
    return true;
  }
}
