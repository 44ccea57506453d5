import type { Item, Write } from '../../shared/database.js';
import type { Deadline } from '../../shared/deadline.js';
import type { Address } from '../domain/model.js';
import { pointerKeyOf, pointerPartitionOf } from './items.js';
import type { Condition, PaymentsTable } from './payments-table.js';

// Beside the reference's pointers, whose sort keys start with `pay_`.
const keyOf = (tenant: string, reference: string) => ({
  pk: pointerPartitionOf(tenant, 'reference', reference),
  sk: 'claim',
});

const ifFreeOrHeldBy = (paymentId: string): Condition => ({
  ConditionExpression: 'attribute_not_exists(paymentId) OR paymentId = :own',
  ExpressionAttributeValues: { ':own': paymentId },
});

/**
 * Each of a tenant's references has one claim, which names the one payment that may take money for it. Its other
 * payments have pointers. Claiming and releasing fail if another payment holds the reference.
 */
export class References {
  constructor(
    private readonly table: PaymentsTable,
    private readonly deadline: Deadline,
  ) {}

  claimOf(tenant: string, reference: string): Promise<Item | undefined> {
    return this.table.getItem(keyOf(tenant, reference), this.deadline);
  }

  async holderOf(tenant: string, reference: string): Promise<string | undefined> {
    return (await this.claimOf(tenant, reference))?.paymentId;
  }

  claim({ tenant, paymentId }: Address, reference: string): Write {
    return this.table.put({ ...keyOf(tenant, reference), paymentId }, ifFreeOrHeldBy(paymentId));
  }

  release({ tenant, paymentId }: Address, reference: string): Write {
    return this.table.put(keyOf(tenant, reference), ifFreeOrHeldBy(paymentId));
  }

  pointer(payment: Address, reference: string): Write {
    return this.table.put(pointerKeyOf(payment, 'reference', reference));
  }
}
