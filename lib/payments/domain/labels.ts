import { type Address, type Metadata, PAYMENT_ID, type Payment, REFUND_ID } from './model.js';

/** Starts the metadata names by which we know our own objects at the provider. Part of the stored format. */
export const LABEL_PREFIX = 'idempotent_payments_';
/** A reference takes one more. */
export const LABELS_PER_OBJECT = { payment: 3, refund: 4 } as const;
/** Stripe's limit, which our labels count towards. */
export const MAX_METADATA_NAMES = 50;

const DEPLOYMENT = `${LABEL_PREFIX}deployment`;
const TENANT = `${LABEL_PREFIX}tenant`;
const PAYMENT = `${LABEL_PREFIX}payment`;
const REFUND = `${LABEL_PREFIX}refund`;
const REFERENCE = `${LABEL_PREFIX}reference`;
const CAPTURE = `${LABEL_PREFIX}capture`;

type Labelled = { readonly metadata: Metadata };
type LabelledObject = Labelled & { readonly kind: 'payment' | 'refund' };

/** The caller's metadata with our labels. */
export function withLabels(
  given: Metadata | null | undefined,
  deploymentId: string,
  { tenant, paymentId, id }: Address,
  reference: string | undefined,
): Metadata {
  const labels: Record<string, string> = { [DEPLOYMENT]: deploymentId, [TENANT]: tenant, [PAYMENT]: paymentId };
  if (id !== paymentId) labels[REFUND] = id;
  if (reference) labels[REFERENCE] = reference;
  // Stripe reads an empty string as "not set". Leaving it out here makes both providers agree.
  const entries = Object.entries(given ?? {}).filter(([, value]) => value !== '');
  // Sorted, because a retry may order its members differently and must still be the same request to the provider.
  return { ...Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1))), ...labels };
}

/** Says which operation captured. Where that may not fit, the tenant's label makes room. */
export function captureLabels({ metadata, reference, isRedacted }: Payment, operationId: string): Metadata {
  const names = Object.keys(metadata).length + LABELS_PER_OBJECT.payment + (reference ? 1 : 0);
  return { [CAPTURE]: operationId, ...((isRedacted || names >= MAX_METADATA_NAMES) && { [TENANT]: '' }) };
}

export const labelledDeployment = ({ metadata }: Labelled): string | undefined => metadata[DEPLOYMENT];
export const labelledReference = ({ metadata }: Labelled): string | null => metadata[REFERENCE] ?? null;
export const labelledCapture = ({ metadata }: Labelled): string | undefined => metadata[CAPTURE];
export const labelledId = ({ metadata, kind }: LabelledObject): string | undefined =>
  metadata[kind === 'payment' ? PAYMENT : REFUND];

/** Where the labels say that the object's record belongs, or nothing if they are damaged. */
export function labelledAddress(object: LabelledObject): Address | undefined {
  const { [TENANT]: tenant = '', [PAYMENT]: paymentId = '' } = object.metadata;
  const id = labelledId(object) ?? '';
  const isWhole = /^[\w-]{22}$/.test(tenant) && PAYMENT_ID.test(paymentId);
  return isWhole && (object.kind === 'payment' || REFUND_ID.test(id)) ? { tenant, paymentId, id } : undefined;
}

export const withoutLabels = (metadata: Metadata): Metadata =>
  Object.fromEntries(Object.entries(metadata).filter(([name]) => !name.startsWith(LABEL_PREFIX)));
