export { type BookedMovement, Books, CLOSES_AFTER_MS } from './books.js';
export { storedMovementsOf } from './journal.js';
export { keyOfTransfer, kindOfTransfer, type Movement, type Transfer, transfersOf, without } from './movement.js';
export type { ProviderMovement } from './provider-movements.js';
