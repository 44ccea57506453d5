import type { Services } from '../operations/services.js';
import type { Listing, PageRequest } from '../store/lists.js';
import { isMigrated } from '../store/migration.js';
import { type BookedMovement, Books } from './books.js';

/** A place in the books, and perhaps the last movement given from it. A table's key would name another tenant. */
export const MOVEMENT_CURSOR = /^[0-9a-f]{24}(mov_[\w-]{22})?$/;
// The books hold all tenants, so a page can end before it is full.
const MOST_ITEMS_READ = 1000;

/** A page of one tenant's movements. It closes no period, because that would close it for every tenant. */
export async function listMovements(services: Services, request: PageRequest): Promise<Listing<BookedMovement>> {
  const { tenant, limit, created, cursor = '' } = request;
  if (!(await isMigrated(services))) return 'notReady';
  const found: { position: string; booked: BookedMovement }[] = [];
  let [itemsRead, lastPlace, nextPlace] = [0, '', ''];
  for await (const { place, booked } of (await Books.open(services)).itemsIn(created, cursor)) {
    // The items of one place come in no order, so all of them are read.
    if (place !== lastPlace && (found.length >= limit || itemsRead >= MOST_ITEMS_READ)) nextPlace = place;
    if (nextPlace) break;
    [itemsRead, lastPlace] = [itemsRead + 1, place];
    if (booked?.tenant === tenant && place + booked.id > cursor) found.push({ position: place + booked.id, booked });
  }
  const page = found.sort((a, b) => (a.position < b.position ? -1 : 1)).slice(0, limit);
  return { entries: page.map(({ booked }) => booked), nextAfter: found[limit] ? page.at(-1)?.position : nextPlace };
}
