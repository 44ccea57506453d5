import { AsyncLocalStorage } from 'node:async_hooks';
import { derivedId } from '../../shared/ids.js';
import type { Checkpoints, Entry } from './checkpoints.js';
import { fromJson, toJson } from './json-value.js';
import type { StepOptions } from './operation.js';
import type { RecordContent } from './record.js';
import { checkOptions, FLAG, isText } from './rules.js';
import type { RunningOperation } from './running-operation.js';
import { problem } from './verdict.js';

/** A step's checkpoint. Only an `atMostOnce` step saves that it has started. */
export type StepState =
  | { readonly state: 'started' }
  | { readonly state: 'finished'; readonly json: string }
  | { readonly state: 'notStored' };

const PREFIX = 'step:';

export const entryOf = (step: string, state: StepState | undefined): Entry => [PREFIX + step, state];

/** The steps among an operation's checkpoints, by name. */
export function stepsOf(checkpoints: Checkpoints): Map<string, StepState> {
  const entries = Object.entries(checkpoints.all).filter(([name]) => name.startsWith(PREFIX));
  return new Map(entries.map(([name, step]) => [name.slice(PREFIX.length), step as StepState]));
}

type StepHost = Pick<RunningOperation<unknown, unknown>, 'lease' | 'save' | 'saveSoon' | 'saveWith' | 'stop'>;

// Tells `markNoEffect` which of the steps that run at once has called it.
const currentStep = new AsyncLocalStorage<{ readonly host: StepHost; hadNoEffect: boolean }>();

/** One attempt's steps and transactions. */
export class Steps {
  private readonly running = new Set<string>();
  private readonly finished = new Set<string>();

  constructor(private readonly host: StepHost) {}

  get isRunning(): boolean {
    return this.running.size > 0;
  }

  /** Marks the step that is calling. Returns false only if the mark is the handler's own, made while no step runs. */
  markNoEffect(): boolean {
    const step = currentStep.getStore();
    if (step?.host !== this.host) return this.isRunning;
    step.hadNoEffect = true;
    return true;
  }

  step(name: string, work: (key: string) => unknown, options: StepOptions = {}): Promise<unknown> {
    checkOptions('step()', options, { atMostOnce: FLAG });
    return this.once('step()', name, work, () => this.perform(name, work, options.atMostOnce ?? false));
  }

  transaction(name: string, work: (client: never) => unknown): Promise<unknown> {
    return this.once('transaction()', name, work, async () => {
      let json = '';
      await this.host.saveWith(async (client) => {
        json = toJson(await work(client as never));
        return entryOf(name, { state: 'finished', json });
      });
      return json;
    });
  }

  private async once(caller: string, name: string, work: unknown, perform: () => Promise<string>): Promise<unknown> {
    if (!isText(name) || typeof work !== 'function') throw new TypeError(`${caller}: give it a name and a function.`);
    if (this.running.has(name) || this.finished.has(name)) {
      throw new TypeError(`${caller}: two steps are named ${JSON.stringify(name)}. In a loop, add the item's id.`);
    }
    const saved = this.host.lease.checkpoints.get(PREFIX + name) as StepState | undefined;
    if (saved?.state === 'started') throw this.unknown(name);
    if (saved?.state === 'notStored') throw this.notStored(name);
    this.running.add(name);
    try {
      const json = saved ? saved.json : await perform();
      this.finished.add(name);
      return fromJson(json);
    } finally {
      this.running.delete(name);
    }
  }

  private async perform(name: string, work: (key: string) => unknown, atMostOnce: boolean): Promise<string> {
    const { host } = this;
    const set = (state: StepState | undefined) => host.lease.checkpoints.set(...entryOf(name, state));
    const step = { host, hadNoEffect: true };
    let value: unknown;
    try {
      if (atMostOnce) {
        set({ state: 'started' });
        await host.save({ durable: true });
      }
      step.hadNoEffect = false;
      value = await currentStep.run(step, work, stepKey(host.lease.record, name));
    } catch (error) {
      if (step.hadNoEffect) set(undefined);
      throw error;
    }

    let json: string;
    try {
      json = toJson(value);
    } catch (error) {
      set({ state: 'notStored' });
      throw this.notStored(name, error);
    }
    set({ state: 'finished', json });
    // Its saved start already keeps an `atMostOnce` step from running again, so the commit may save it for no call.
    if (atMostOnce) host.saveSoon();
    else await host.save();
    return json;
  }

  private unknown(name: string): Error {
    const detail = `The step ${JSON.stringify(name)} may have taken effect, so it will not run again and retrying does not help. The operator of this service must find out what happened.`;
    return this.host.stop(problem('idempotency_outcome_unknown', this.host.lease.record, { detail }));
  }

  private notStored(name: string, error?: unknown): Error {
    const detail = `The step ${JSON.stringify(name)} took effect, but its result could not be stored, so it will not run again. The operator of this service must supply the result.`;
    return this.host.stop(problem('idempotency_result_not_stored', this.host.lease.record, { detail, error }));
  }
}

/** Part of the stored format. From format 3 on it comes from the request alone, so it outlives a record that is lost. */
const stepKey = ({ format, id, fingerprint, operationId }: RecordContent, name: string): string =>
  format < 3 ? derivedId(operationId, name) : derivedId(id, fingerprint, name);
