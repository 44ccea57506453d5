import type { Write } from '../../shared/database.js';
import type { Deadline } from '../../shared/deadline.js';
import { membersOf } from './items.js';
import type { PaymentsTable } from './payments-table.js';

const HISTORY_HOLDS_MS = 60_000;
// Many new processes write at once, and transactions on one item cancel each other.
const COPIES = 32;

/** Settings that some process of this deployment has run with. */
interface Note {
  readonly deploymentId: string;
  readonly shards: number;
  readonly credential?: string;
  readonly witnessId?: string;
}

/** What the table remembers of earlier settings, so that a deploy that forgets one loses nothing. One per process. */
export class Deployment {
  private history: { readonly notes: readonly Note[]; readonly readAtMs: number } | undefined;
  private hasNotedSettings = false;

  constructor(
    private readonly table: PaymentsTable,
    readonly id: string,
  ) {}

  /** Whether objects with this label are ours. */
  async owns(deploymentId: string, deadline: Deadline): Promise<boolean> {
    return deploymentId === this.id || (await this.notes(deadline)).some((note) => note.deploymentId === deploymentId);
  }

  /** How many shards a reader must cover. */
  async highestShards(deadline: Deadline): Promise<number> {
    return (await this.notes(deadline)).reduce((most, { shards }) => Math.max(most, shards), this.table.shards);
  }

  /** A payment that release 0.2 made with this secret. Only a secret of the same account can read it. */
  async witnessOf(credential: string, deadline: Deadline): Promise<string | undefined> {
    return (await this.notes(deadline)).find((note) => note.credential === credential)?.witnessId;
  }

  /** Stores the present settings, and a number of shards that old records show, unless they are known already. */
  async remember(deadline: Deadline, shards = this.table.shards): Promise<void> {
    const notes = await this.read(deadline);
    if (notes.some((note) => note.deploymentId === this.id && note.shards >= shards)) return;
    await this.table.database.write([this.toWrite(shards, 0)], deadline);
    this.history = undefined;
  }

  /** Tells readers of further shards, with this process's first payment. The reconciler makes up for a lost note. */
  writesToNote(): Write[] {
    if (this.hasNotedSettings || this.table.shards === 1) return [];
    this.hasNotedSettings = true;
    return [this.toWrite(this.table.shards, Math.floor(Math.random() * COPIES))];
  }

  private async notes(deadline: Deadline): Promise<readonly Note[]> {
    const { history } = this;
    return history && Date.now() - history.readAtMs < HISTORY_HOLDS_MS ? history.notes : this.read(deadline);
  }

  private async read(deadline: Deadline): Promise<readonly Note[]> {
    const notes = (await this.table.getPartition(this.partition, 'note#', deadline)).map(membersOf<Note>);
    this.history = { notes, readAtMs: Date.now() };
    return notes;
  }

  private toWrite(shards: number, copy: number): Write {
    const sk = `note#${this.id}#${shards}##${copy}`;
    return this.table.put({ pk: this.partition, sk, deploymentId: this.id, shards });
  }

  private get partition(): string {
    return `deployment#${this.table.mode}`;
  }
}
