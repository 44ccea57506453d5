import { pay } from './checkout.js';
import { startNewOrder, whileSending } from './order.js';
import { currentState, PAID, type Reading, readLedger } from './state.js';
import { byId, control, render } from './view.js';

const LEDGER_INTERVAL_MS = 300;

let reading: Reading | undefined;

async function update(): Promise<void> {
  const state = await currentState(reading);
  // The provider never forgets a charge, so this server has other data than the one that took the payment.
  const isOfOtherData = state.outcome === PAID && state.ledger === 'current' && state.charges.length === 0;
  if (isOfOtherData && state.hasEnded) startNewOrder();
  else render(state);
}

byId('checkout').addEventListener('submit', (event) => {
  event.preventDefault();
  void whileSending((sender) => pay((fault) => control(fault).checked, sender)).finally(update);
});

byId('new-order').addEventListener('click', async () => {
  if ((await currentState(reading)).hasEnded) startNewOrder();
  else byId('not-ended').hidden = false;
});

addEventListener('storage', update);

for (;;) {
  reading = await readLedger(reading);
  await update();
  await new Promise((resolve) => setTimeout(resolve, LEDGER_INTERVAL_MS));
}
