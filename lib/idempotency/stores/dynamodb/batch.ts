import type { Database, Item, Statement } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import type { Expectation } from '../../core/store.js';

interface ItemPut {
  readonly item: Item;
  readonly expected: Expectation;
}

/** Conditional puts through `BatchExecuteStatement`, in which each statement passes or fails by itself. */
export class Batches {
  /** False once IAM has denied one. A role without the PartiQL actions then pays for no further try. */
  isAllowed = true;
  private readonly table: string;

  constructor(
    private readonly database: Database,
    tableName: string,
  ) {
    this.table = `"${tableName.replaceAll('"', '""')}"`;
  }

  /** For each put: `written`, the item that holds the key, or nothing where only a `PutItem` can tell. */
  async put(puts: readonly ItemPut[], deadline: Deadline): Promise<('written' | Item | undefined)[]> {
    const statements = puts.map((put) => this.statementOf(put));
    const results = await this.execute(statements, deadline);
    // An INSERT does not return the item that it met.
    const duplicates = puts.filter((_put, index) => results[index]?.Error?.Code === 'DuplicateItem');
    const Statement = `SELECT * FROM ${this.table} WHERE pk = ?`;
    const reads = duplicates.map(({ item }) => ({ Statement, Parameters: [item.pk], ConsistentRead: true }));
    const holders = reads.length > 1 ? await this.execute(reads, deadline).catch(() => []) : [];
    return puts.map(({ item }, index) => {
      if (results[index] && !results[index].Error) return 'written';
      return holders.find(({ Item }) => Item?.pk === item.pk && Item?.expiresAtMs > Date.now())?.Item;
    });
  }

  private async execute(statements: Statement[], deadline: Deadline) {
    const results = await this.database.execute(statements, deadline).catch((error: unknown) => {
      if (Object(error).name === 'AccessDeniedException') this.isAllowed = false;
      throw error;
    });
    if (results.some((result) => result.Error?.Code === 'AccessDenied')) this.isAllowed = false;
    return results;
  }

  private statementOf({ item, expected }: ItemPut): Statement {
    const { pk, ...attributes } = item;
    const present = Object.keys(attributes).filter((name) => item[name] !== undefined);
    const values = present.map((name) => item[name]);
    if (expected.kind === 'vacant') {
      const members = present.map((name) => `'${name}': ?`).join(', ');
      return { Statement: `INSERT INTO ${this.table} VALUE {'pk': ?, ${members}}`, Parameters: [pk, ...values] };
    }
    const changes = Object.keys(attributes).map((name) =>
      present.includes(name) ? `SET "${name}" = ?` : `REMOVE "${name}"`,
    );
    const condition = 'pk = ? AND "owner" = ? AND "revision" <= ? AND "answer" IS MISSING';
    return {
      Statement: `UPDATE ${this.table} ${changes.join(' ')} WHERE ${condition}`,
      Parameters: [...values, pk, expected.owner, expected.maxRevision],
    };
  }
}
