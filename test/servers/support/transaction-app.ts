// Debits one wallet through each client, and never responds. The test kills it.
import { idempotent } from '../../../lib/idempotency/index.js';
import { ORM_NAMES, openOrm } from './orms.js';

const [url, prismaFolder, suffix] = process.argv.slice(2);
console.log('Started');
for (const name of ORM_NAMES) {
  const { store, debit } = await openOrm(name, url, prismaFolder);
  const pay = idempotent((owner, { transaction }) => transaction('debit', (client) => debit(client, owner)), {
    name: 'pay',
    key: String,
    store,
    leaseSeconds: 1,
  });
  void Promise.allSettled([pay(name + suffix)]);
}
