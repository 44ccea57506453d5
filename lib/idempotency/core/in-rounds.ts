/** Calls `run` once at a time. Each call takes along all the items that have arrived since the last one began. */
export function inRounds<Item, Result>(run: (items: Item[]) => Promise<Result>): (item: Item) => Promise<Result> {
  const waiting: Item[] = [];
  let round: Promise<Result>;
  return (item) => {
    if (waiting.push(item) === 1) round = Promise.allSettled([round]).then(() => run(waiting.splice(0)));
    return round;
  };
}
