/**
 * Known ways to get it wrong, each as one edit to the real source. The simulation must catch each, by the promise that
 * it `breaks`. The search starts at `seed`, which caught it last, and goes on if a change has made that seed harmless.
 */
export const MUTANTS = {
  // The five traps of storing the intent first.
  'a-spare-intent-changes-the-record': {
    breaks: 'unrecorded charge',
    seed: 39,
    edit: ['record-payment.ts', 'current.providerId !== seen.providerId', 'false'],
  },
  'a-decline-in-doubt-frees-the-reference': {
    breaks: 'order paid twice',
    seed: 397,
    edit: ['operations/create-payment.ts', "turn === 'first' && covers !== 'send'", "object?.status === 'failed'"],
  },
  'a-failure-after-processing-frees-the-reference': {
    breaks: 'false record',
    seed: 398,
    edit: ['record-payment.ts', "latest.status === 'failed' && isLive(current)", 'false'],
  },
  'the-cancel-loses-the-decline': {
    breaks: 'lost decline',
    seed: 27,
    edit: ['record-payment.ts', "decline ? { ending: 'failed', decline } : ", ''],
  },
  'canceling-without-a-mark': {
    breaks: 'voided payment',
    seed: 107,
    edit: [
      'record-payment.ts',
      /return save\(services, (changeOf\(payment, decline.*)\);/,
      'return Promise.resolve({ ...$1.record, revision: payment.revision });',
    ],
  },
  'a-broken-word-raises-no-alarm': {
    breaks: 'no alarm',
    seed: 133,
    edit: ['record-payment.ts', "isClosed(current) && latest.status === 'succeeded'", 'false'],
  },
  'a-broken-word-is-not-recorded': {
    breaks: 'unrecorded charge',
    seed: 133,
    edit: ['changes.ts', "return seen.status !== 'succeeded'", 'return true'],
  },

  // Payments, captures and refunds.
  'a-new-intent-for-each-attempt': {
    breaks: 'double charge',
    seed: 14,
    edit: ['operations/create-payment.ts', 'if (!payment.providerId) return createIntent', 'return createIntent'],
  },
  'keeping-a-key-that-holds-a-500': {
    breaks: 'stuck key',
    seed: 394,
    edit: ['operations/create-payment.ts', 'if (!isKeySpent) return', 'return'],
  },
  'claiming-without-a-condition': {
    breaks: 'order paid twice',
    seed: 53,
    edit: [
      'references.ts',
      "'attribute_not_exists(paymentId) OR paymentId = :own'",
      "'attribute_not_exists(paymentId) OR paymentId = :own OR paymentId <> :own'",
    ],
  },
  'freeing-an-unknown-outcome': {
    breaks: 'order paid twice',
    seed: 107,
    edit: [
      'settle-payment.ts',
      'if (isProviderError(error)) return address.id;',
      'if (isProviderError(error)) return void (await tryWrites(services, [references.release(address, reference)]));',
    ],
  },
  'never-settling': {
    breaks: 'unsettled payment',
    seed: 1,
    edit: ['settle-payment.ts', 'Date.now() >= (payment.abandonedAtMs ?? 0)', 'false'],
  },
  'any-capture-is-ours': {
    breaks: 'false response',
    seed: 84,
    edit: ['operations/capture-payment.ts', 'captureId === attempt.operationId', 'amountCaptured === amount'],
  },
  'resending-any-refund-after-a-500': {
    breaks: 'double refund',
    seed: 16,
    edit: ['operations/create-refund.ts', '!cannotBeMadeTwice(known, amount)', 'false'],
  },
  'an-unresolved-refund-holds-no-reference': {
    breaks: 'return refunded twice',
    seed: 16,
    edit: [
      'operations/create-refund.ts',
      'holdsReference(other, amount)',
      'other.providerId && holdsReference(other, amount)',
    ],
  },
  'an-unresolved-refund-holds-no-amount': {
    breaks: 'reserved amount',
    seed: 143,
    edit: [
      'operations/create-refund.ts',
      'refunds.filter(isLiveRefund).reduce(',
      'refunds.filter((one) => one.providerId && isLiveRefund(one)).reduce(',
    ],
  },

  // The library.
  'unfenced-commit': {
    breaks: 'changed response',
    seed: 10,
    edit: [
      'dynamodb-store.ts',
      '...conditionOf(expected, Date.now())',
      '...(!record.response && conditionOf(expected, Date.now()))',
    ],
  },
  'unfenced-batch': {
    breaks: 'repeated step',
    seed: 596,
    edit: ['batch.ts', '"owner" = ? AND "revision" <= ?', '"state" <> ? AND "state" <> ?'],
  },
  // An expired item is as good as deleted: the next acquire replaces it.
  'delete-on-error': {
    breaks: 'double charge',
    seed: 24,
    edit: ['lease.ts', 'Math.max(lifeMs, leaseMs)', "state === 'interrupted' ? -86400_000 : Math.max(lifeMs, leaseMs)"],
  },
  'timed-key-never-expires': {
    breaks: 'double charge',
    seed: 83,
    edit: ['decide.ts', 'keyAgeMs > policy.ttlMs', 'false'],
  },
  'takeover-without-the-steps': {
    breaks: 'repeated step',
    seed: 29,
    edit: ['acquire.ts', 'checkpoints: predecessor.checkpoints', 'checkpoints: undefined'],
  },
  // The successor starts from the record that it read, and so loses a step that was saved a moment later.
  'takeover-that-loses-a-step': {
    breaks: 'repeated step',
    seed: 1986,
    edit: ['acquire.ts', 'maxRevision: predecessor.revision', 'maxRevision: 1000'],
  },
};
