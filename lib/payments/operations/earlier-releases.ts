import type { Item } from '../../shared/database.js';
import { changeOf, newPayment, type PaymentDraft } from '../domain/changes.js';
import { ABANDONED_AFTER_MS } from '../domain/checks.js';
import { labelledId } from '../domain/labels.js';
import { type Address, createdAtMsOf, type OldSend, type Payment, paymentIdOf } from '../domain/model.js';
import type { PaymentOrder } from '../domain/order.js';
import type { ProviderPayment } from '../domain/provider-objects.js';
import { CLOCK_SKEW_MS, listAll, ProviderError, RESEND_WINDOW_MS } from '../providers/provider.js';
import { recordKeyOf } from '../store/items.js';
import { ifVersionIs } from '../store/payments-table.js';
import { tryWrites } from './plan.js';
import { recordObject } from './record.js';
import { planChange, recordIntent, save } from './record-payment.js';
import { recordRefundsOf } from './record-refund.js';
import { type Attempt, fetchExisting, isOldKey, type KeyedCall, type Services } from './services.js';

// Releases 0.1 and 0.2 created and confirmed in one call, and stored no intent before it. What they left unfinished is
// a key, a claim on a reference or a log of sends. Each becomes an `unresolved` payment with an `oldSend`, which gets
// no fresh intent until we know that the old request made none.

const LONGEST_SEND_MS = 2 * 60_000;
/** By then the provider has finished a request or dropped it, as those releases assumed. */
const FINISHED_AFTER_MS = 86400_000 + 2 * CLOCK_SKEW_MS;
/** On a busier account, an operator decides. */
const MAX_INTENTS_READ = 3000;

type OldKey = Omit<Attempt, 'checkpoint' | 'markNoEffect'>;
/** What format 2 saved with a key or a claim. Without `credential`, the first attempt sent nothing. */
type FirstSend = { readonly tenant: string; readonly draft?: PaymentDraft; readonly credential?: string };

const sendAt = (fromMs: number, credential?: string) => ({ fromMs, toMs: fromMs + LONGEST_SEND_MS, credential });

function sendOfKey({ checkpoints, attempt, startedAtMs, mayHaveRun }: OldKey): OldSend | undefined {
  const first = checkpoints.send as FirstSend | undefined;
  if (!mayHaveRun || (first && !first.credential)) return undefined;
  // In format 1 every attempt sent, at times that are not known.
  return first || attempt <= 2 ? sendAt(startedAtMs, first?.credential) : { fromMs: startedAtMs, toMs: Date.now() };
}

function sendOfLog({ uncertainSends }: Item): OldSend | undefined {
  const sends: OldSend[] = uncertainSends;
  const toMs = Math.max(...sends.map((send) => send.toMs));
  return sends[0] && { fromMs: Math.min(...sends.map((send) => send.fromMs)), toMs, credential: sends[0].credential };
}

/** The record of an old key's payment. There is none unless the key or the caller names its tenant and its price. */
export async function adoptOldKey(services: Services, key: OldKey, knownTenant?: string, knownDraft?: PaymentDraft) {
  const first = key.checkpoints.send as FirstSend | undefined;
  const [id, tenant] = [paymentIdOf(key.operationId), knownTenant ?? first?.tenant];
  if (!tenant) return undefined;
  const [draft, abandonedAtMs] = [knownDraft ?? first?.draft, Date.now() + ABANDONED_AFTER_MS];
  return adopt(services, { tenant, paymentId: id, id }, { draft, oldSend: sendOfKey(key), abandonedAtMs });
}

/** The record of a payment that has a log or this claim. There is none while its first attempt runs. */
export async function adoptOldPayment(services: Services, address: Address, claim?: Item) {
  if (claim && Date.now() < claim.attemptEndsAtMs) return undefined;
  const oldSend = claim && sendAt(createdAtMsOf(address.id), claim.credential);
  return adopt(services, address, { draft: claim?.draft, oldSend });
}

type Trace = Pick<Payment, 'oldSend' | 'abandonedAtMs'> & { readonly draft: PaymentDraft | undefined };

async function adopt(services: Services, address: Address, trace: Trace): Promise<Payment | undefined> {
  const { table, deadline } = services;
  const logKey = { pk: recordKeyOf(address).pk, sk: `sends#${address.id}` };
  const log = await table.getItem(logKey, deadline);
  const draft = trace.draft ?? log?.draft;
  if (!draft) return table.getPayment(address, deadline);

  const oldSend = log ? sendOfLog(log) : trace.oldSend;
  const ending = log && log.state !== 'open' && !oldSend ? 'canceled' : undefined;
  const abandonedAtMs = trace.abandonedAtMs ?? log?.abandonedAtMs;
  const change = changeOf(newPayment(address, draft, table.mode === 'live'), { oldSend, ending, abandonedAtMs });
  // An old function that still runs sends nothing once the log is closed.
  const closed = { ...logKey, state: 'closed', uncertainSends: [], version: (log?.version ?? 0) + 1 };
  const { result, writes } = await planChange(services, change);
  const isAdopted = await tryWrites(services, [...writes, table.put(closed, ifVersionIs(log?.version))]);
  return isAdopted ? result : table.getPayment(address, deadline);
}

/** For the reconciler. A log that gives no record leaves its queue once the provider can no longer finish its sends. */
export async function followOldLog(services: Services, log: Item): Promise<'unchanged'> {
  const { table, deadline } = services;
  const address = { tenant: log.tenant, paymentId: log.paymentId, id: log.id };
  if (log.id !== log.paymentId) await recordRefundsOf(services, address);
  else if (!(await table.get(address, deadline)) && (await adoptOldPayment(services, address))) return 'unchanged';
  const isOver = Date.now() > (sendOfLog(log)?.toMs ?? 0) + FINISHED_AFTER_MS || (await table.get(address, deadline));
  // The filter can name a customer.
  const { checkShard, checkAt, filter, ...kept } = log;
  if (isOver) await tryWrites(services, [table.put(kept, ifVersionIs(log.version))]);
  return 'unchanged';
}

/** The old request under the old key is safe while the provider remembers that key. */
export async function resendOldRequest(services: Services, payment: Payment, oldSend: OldSend, order: PaymentOrder) {
  const isRemembered = Date.now() < oldSend.fromMs + RESEND_WINDOW_MS;
  if (!isRemembered || !(await isSameAccount(services, oldSend))) return findOldIntent(services, payment, oldSend);
  const extended = { ...oldSend, toMs: Date.now() + LONGEST_SEND_MS };
  const change = changeOf(payment, { oldSend: extended, abandonedAtMs: Date.now() + ABANDONED_AFTER_MS });
  const kept = await save(services, change);
  if (kept !== change.record) return kept;
  const sent = await (await services.provider()).createAndConfirm(order, payment.id, services.deadline);
  if (sent.kind === 'failed' && sent.error.reason !== 'indeterminate') throw sent.error;
  const intent = sent.kind === 'failed' ? undefined : sent.object;
  return intent ? withIntent(services, kept, intent) : findOldIntent(services, kept, extended);
}

/** The payment with the intent that its old request made, or with none if that is proven. Rejects otherwise. */
export const findOldIntent = async (services: Services, payment: Payment, oldSend: OldSend): Promise<Payment> =>
  withIntent(services, payment, await search(services, payment, oldSend));

const withIntent = (services: Services, payment: Payment, intent: ProviderPayment | undefined) =>
  save(services, changeOf(payment, { providerId: intent?.providerId ?? null, oldSend: undefined }));

/** For a request that today's validation refuses: the payment that an earlier release made of it, if it did. */
export async function findOldPayment({ attempt, address, ...services }: KeyedCall): Promise<Payment | undefined> {
  const oldSend = isOldKey(attempt) ? sendOfKey(attempt) : undefined;
  // Today's attempts send nothing for such a key, so they do not extend the wait.
  const intent = oldSend && (await search(services, address, { ...oldSend, toMs: oldSend.fromMs + LONGEST_SEND_MS }));
  if (intent) await recordObject(services, intent);
  return intent && services.table.getPayment(address, services.deadline);
}

async function search(services: Services, { id }: Address, oldSend: OldSend): Promise<ProviderPayment | undefined> {
  const provider = await services.provider();
  const likely = { fromMs: oldSend.fromMs - CLOCK_SKEW_MS, toMs: oldSend.fromMs + LONGEST_SEND_MS + CLOCK_SKEW_MS };
  const finishedAtMs = oldSend.toMs + FINISHED_AFTER_MS;
  const isFinished = Date.now() > finishedAtMs;
  const cannotSay = () =>
    new ProviderError('indeterminate', `It is not known whether an earlier release charged ${id}.`);
  let count = 0;
  for (const range of [likely, { fromMs: likely.toMs, toMs: finishedAtMs }]) {
    for await (const intent of listAll(provider, { kind: 'payment', ...range }, services.deadline)) {
      if (labelledId(intent) === id && !intent.isUnconfirmed) return intent;
      if (++count > MAX_INTENTS_READ) throw cannotSay();
    }
  }
  if (!isFinished || !(await isSameAccount(services, oldSend))) throw cannotSay();
  return undefined;
}

async function isSameAccount(services: Services, { credential }: OldSend): Promise<boolean> {
  const provider = await services.provider();
  if (!credential || credential === provider.credential) return true;
  const witnessId = await services.deployment.witnessOf(credential, services.deadline);
  return Boolean(witnessId && (await provider.get('payment', witnessId, services.deadline)));
}

/** Release 0.1 knew no references, and its webhook may have recorded a payment that release 0.2 sent with one. */
export async function withOldReference(services: Services, current: Payment, reference: string | null) {
  if (current.reference || !reference || !current.providerId) return current;
  return recordIntent(services, current, await fetchExisting(services, 'payment', current.providerId));
}
