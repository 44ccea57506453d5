import { AsyncLocalStorage } from 'node:async_hooks';
import type { Deadline } from '../../shared/deadline.js';
import { derivedId } from '../../shared/ids.js';
import { entryOf, type StepState } from './checkpoints.js';
import { inRounds } from './in-rounds.js';
import { fromJson, toJson, toPlainJson } from './json-value.js';
import type { StepOptions } from './operation.js';
import { STEP_DETAILS } from './problems.js';
import type { RecordContent } from './record.js';
import { checkOptions, FLAG, isText } from './rules.js';
import type { RunningOperation } from './running-operation.js';
import { commitWith } from './transaction.js';
import { problem, type Saved, unavailable } from './verdict.js';

// Tells `markNoEffect` which of the steps that run at once has called it.
const currentStep = new AsyncLocalStorage<{ readonly steps: Steps; hadNoEffect: boolean }>();

/** One attempt's steps, transactions and checkpoints. */
export class Steps {
  /** By name, the method that started each. */
  readonly running = new Map<string, string>();
  private readonly finished = new Set<string>();
  private readonly unsettled = new Set<Promise<unknown>>();
  private saveTimer: NodeJS.Timeout | undefined;

  constructor(private readonly host: Omit<RunningOperation<unknown, unknown>, 'operation'>) {}

  /** Lets those that the handler left running finish while there is time. Names a transaction of them that did not. */
  async finish(deadline: Deadline): Promise<string | undefined> {
    const open = [...this.running.keys()].filter((name) => this.running.get(name) === 'transaction()');
    while (this.unsettled.size > 0 && !deadline.passed) await deadline.race(Promise.allSettled(this.unsettled));
    return open.find((name) => !this.finished.has(name));
  }

  /** Marks the step that is calling. Returns false only if the mark is the handler's own, made while no step runs. */
  markNoEffect(): boolean {
    const step = currentStep.getStore();
    if (step?.steps !== this) return this.running.size > 0;
    step.hadNoEffect = true;
    return true;
  }

  checkpoint(name: string, value: unknown): Promise<void> {
    return this.start('checkpoint()', () => {
      this.host.lease.checkpoints.set(name, fromJson(this.toJson(value)));
      return this.save();
    });
  }

  step(name: string, work: (key: string) => unknown, options: StepOptions = {}): Promise<never> {
    return this.start('step()', () => this.once('step()', name, work, () => this.perform(name, work, options)));
  }

  transaction(name: string, work: (client: never) => unknown): Promise<never> {
    return this.start('transaction()', () => this.once('transaction()', name, work, () => this.transact(name, work)));
  }

  private async start<Value>(caller: string, run: () => Promise<Value>): Promise<Value> {
    if (this.host.lease.protocol.writesOnly) throw new TypeError(`${caller} cannot go with option "writesOnly".`);
    this.host.checkIsOpen(caller);
    const result = run();
    this.unsettled.add(result);
    return result.finally(() => this.unsettled.delete(result));
  }

  private async once(caller: string, name: string, work: unknown, perform: () => Promise<string>): Promise<never> {
    if (this.host.abortReason) throw this.host.abortReason;
    this.host.hadNoEffect = false;
    if (!isText(name) || typeof work !== 'function') throw new TypeError(`${caller}: give it a name and a function.`);
    if (this.running.has(name) || this.finished.has(name)) {
      throw new TypeError(`${caller}: two steps are named ${JSON.stringify(name)}. In a loop, add the item's id.`);
    }
    const saved = this.host.lease.checkpoints.step(name);
    if (saved && saved.state !== 'finished') throw this.needsRepair(name, saved.state);
    this.running.set(name, caller);
    try {
      const json = saved ? saved.json : await perform();
      this.finished.add(name);
      return fromJson(json) as never;
    } finally {
      this.running.delete(name);
    }
  }

  private async perform(name: string, work: (key: string) => unknown, options: StepOptions): Promise<string> {
    checkOptions('step()', options, { atMostOnce: FLAG });
    const { checkpoints, record } = this.host.lease;
    const set = (state?: StepState) => checkpoints.set(...entryOf(name, state));
    const step = { steps: this, hadNoEffect: true };
    let value: unknown;
    try {
      if (options.atMostOnce) {
        set({ state: 'started' });
        await this.save({ durable: true });
      }
      step.hadNoEffect = false;
      value = await currentStep.run(step, work, stepKey(record, name));
    } catch (error) {
      if (step.hadNoEffect) set(undefined);
      throw error;
    }

    let json: string;
    try {
      json = this.toJson(value);
    } catch (error) {
      set({ state: 'notStored' });
      throw this.needsRepair(name, 'notStored', error);
    }
    set({ state: 'finished', json });
    if (!options.atMostOnce) return this.save().then(() => json);
    // Its saved start already keeps this step from running again, so the next write may save it for no call.
    clearTimeout(this.saveTimer);
    this.saveTimer = setTimeout(() => Promise.allSettled([this.save()]), 0);
    return json;
  }

  private async transact(name: string, work: (client: never) => unknown): Promise<string> {
    let json = '';
    const ownErrors: unknown[] = [];
    const saving = commitWith(this.host.lease, async (client) => {
      try {
        json = toPlainJson(await work(client as never));
        return entryOf(name, { state: 'finished', json });
      } catch (error) {
        ownErrors.push(error);
        throw error;
      }
    });
    await this.expectWritten(saving, ownErrors);
    return json;
  }

  private toJson(value: unknown): string {
    return this.host.refusesInstances ? toPlainJson(value) : toJson(value);
  }

  /** Rejects unless the checkpoints are saved. With `durable`, not even a store that may lose writes loses them. */
  private async save({ durable = false } = {}): Promise<void> {
    this.host.checkIsOpen('checkpoint()');
    clearTimeout(this.saveTimer);
    await this.expectWritten(this.saveInTurn(durable));
  }

  private readonly saveInTurn = inRounds(async (durable: boolean[]) => {
    const { lease } = this.host;
    await lease.prepareSave();
    return lease.save(durable.includes(true) ? { durable: lease.protocol.store.mayLoseWrites } : {});
  });

  private async expectWritten(saving: Promise<Saved>, ownErrors: readonly unknown[] = []): Promise<void> {
    const { host } = this;
    const saved = await saving.catch((error: unknown) => {
      throw ownErrors.includes(error) ? error : host.errorFor(unavailable(error, host.lease.record));
    });
    if (saved.kind === 'written') return;
    const reason = saved.kind === 'problem' ? saved : problem('idempotency_key_in_use', host.lease.record);
    host.abort(reason);
    throw host.errorFor(reason);
  }

  private needsRepair(name: string, state: keyof typeof STEP_DETAILS, error?: unknown): Error {
    const code = state === 'started' ? 'idempotency_outcome_unknown' : 'idempotency_result_not_stored';
    const detail = `The step ${JSON.stringify(name)} ${STEP_DETAILS[state]}`;
    return this.host.errorFor(problem(code, this.host.lease.record, { detail, error }));
  }
}

/** Part of the stored format. From format 3 on it comes from the request alone, so it outlives a record that is lost. */
const stepKey = ({ format, id, fingerprint, operationId }: RecordContent, name: string): string =>
  format < 3 ? derivedId(operationId, name) : derivedId(id, fingerprint, name);
