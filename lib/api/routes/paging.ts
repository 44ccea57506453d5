import { type HttpEvent, queryOf } from '../../idempotency/internal.js';
import { type PageRequest, PROVIDER_ID, quoted } from '../../payments/index.js';
import { readDateRange } from '../../shared/date-range.js';
import { digest } from '../../shared/digest.js';
import { PAGE_LIMITS } from '../contract/definition.js';

/** A page of a list, with what follows the id in its cursors. That is empty if the list has no filter. */
type ListReading = (Omit<PageRequest, 'tenant'> & { readonly cursorSuffix: string }) | { readonly detail: string };

/** Reads the parameters with these names, and refuses any other. */
export function readListQuery(event: HttpEvent, names: readonly string[], idPattern: RegExp): ListReading {
  const query = queryOf(event);
  for (const [name, values] of Object.entries(query)) {
    if (!names.includes(name)) {
      return { detail: `${quoted(name)}: is not a parameter. The parameters are ${names.join(', ')}.` };
    }
    if (values.length > 1) return { detail: `${name}: was given twice.` };
  }
  const given = (name: string) => query[name]?.[0];

  const limit = given('limit') || String(PAGE_LIMITS.default);
  if (!/^[1-9]\d*$/.test(limit) || Number(limit) > PAGE_LIMITS.max) {
    return { detail: `limit: must be a whole number from 1 to ${PAGE_LIMITS.max}.` };
  }
  const [, cursor, givenSuffix] = /^([^.]+)(\..*)?$/s.exec(given('cursor') ?? '') ?? [];
  if (given('cursor') && !idPattern.test(cursor ?? ''))
    return { detail: 'cursor: must be the nextCursor of an earlier page.' };
  const created = readDateRange(
    { name: 'createdFrom', text: given('createdFrom') },
    { name: 'createdTo', text: given('createdTo') },
  );
  if ('detail' in created) return created;

  // A pasted id often brings white space. A reference is compared exactly.
  const filter = {
    reference: given('reference'),
    customer: given('customer')?.trim(),
    providerId: given('providerId')?.trim(),
  };
  const detail = faultOf(filter);
  if (detail) return { detail };

  // Without its filter, the second page of one customer's payments would hold everybody's. A date may be "now".
  const isFiltered = Object.values(filter).some(Boolean);
  const cursorSuffix = isFiltered ? `.${digest(JSON.stringify(filter)).slice(0, 8)}` : '';
  if (givenSuffix && givenSuffix !== cursorSuffix) {
    return { detail: 'cursor: belongs to a list with other filters. Send the same filters with every page.' };
  }
  return { ...filter, limit: Number(limit), cursor, created: created.range, cursorSuffix };
}

function faultOf(filter: Partial<PageRequest>): string | undefined {
  // Ignoring it would list every payment, and a caller would take one of them for the order's.
  const [emptyName] = Object.entries(filter).find(([, value]) => value === '') ?? [];
  if (emptyName) return `${emptyName}: is empty. Leave it out to list all payments.`;
  if (filter.customer && !PROVIDER_ID.test(filter.customer)) {
    return "customer: must be the provider's id of a customer, such as cus_123.";
  }
  // Stripe's other ids would find nothing, although the payment is here.
  if (filter.providerId && !/^(pi|sbx_pay)_[\w-]{1,250}$/.test(filter.providerId)) {
    return "providerId: must be the provider's id of a payment. At Stripe, that starts with pi_.";
  }
  return undefined;
}
