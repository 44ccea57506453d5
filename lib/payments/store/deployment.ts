import type { Write } from '../../shared/database.js';
import type { Deadline } from '../../shared/deadline.js';
import type { ProviderReads } from '../providers/provider.js';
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
  /** A payment that `credential` could read. Only a secret of the same account can read it. */
  readonly witnessId?: string;
}

export type Witness = Required<Pick<Note, 'credential' | 'witnessId'>>;

/** What the table remembers of earlier settings, so that a deploy that forgets one loses nothing. One per process. */
export class Deployment {
  private history: { readonly notes: readonly Note[]; readonly readAtMs: number } | undefined;
  private hasNotedSettings = false;
  private readonly isSameAccountByPair = new Map<string, boolean>();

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

  /** Whether the provider's secret is known to be of the same account as the one that `credential` names. */
  async isSameAccount(credential: string, provider: ProviderReads, deadline: Deadline): Promise<boolean> {
    if (credential === provider.credential) return true;
    const pair = `${credential} ${provider.credential}`;
    if (!this.isSameAccountByPair.has(pair)) {
      const witnessId = (await this.read(deadline)).find((note) => note.credential === credential)?.witnessId;
      if (witnessId) this.isSameAccountByPair.set(pair, Boolean(await provider.get('payment', witnessId, deadline)));
    }
    return this.isSameAccountByPair.get(pair) ?? false;
  }

  /** Stores the present settings, and a number of shards that old records show, unless they are known already. */
  async remember(deadline: Deadline, shards = this.table.shards): Promise<void> {
    const notes = await this.read(deadline);
    if (notes.some((note) => note.deploymentId === this.id && note.shards >= shards)) return;
    await this.table.database.write([this.toWrite({ deploymentId: this.id, shards }, 0)], deadline);
    this.history = undefined;
  }

  /** Stores a witness for its secret, unless that secret has one. */
  async rememberWitness(witness: Witness, deadline: Deadline): Promise<void> {
    if ((await this.notes(deadline)).some(({ credential }) => credential === witness.credential)) return;
    this.history = undefined;
    await this.table.database.write([this.toWrite({ ...this.settings, ...witness }, 0)], deadline);
  }

  /** The note to add to this process's first payment, where it costs no call. The reconciler makes up for a lost one. */
  writesToNote(): Write[] {
    if (this.hasNotedSettings) return [];
    this.hasNotedSettings = true;
    return [this.toWrite(this.settings, Math.floor(Math.random() * COPIES))];
  }

  private get settings(): Note {
    return { deploymentId: this.id, shards: this.table.shards };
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

  private toWrite(note: Note, copy: number): Write {
    const sk = ['note', note.deploymentId, note.shards, note.credential, copy].join('#');
    return this.table.put({ pk: this.partition, sk, ...note });
  }

  private get partition(): string {
    return `deployment#${this.table.mode}`;
  }
}
