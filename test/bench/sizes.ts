import { randomBytes, randomUUID } from 'node:crypto';
import { httpEvent } from '../../lib/testing/events.js';
import { capacityOf } from './capacity-units.js';
import { tuned } from './contenders.js';
import { newPayments, times } from './events.js';
import { withInstance } from './instance.js';
import { median, printTable, rounded } from './statistics.js';

const SIZES = { '1 KB': 1e3, '10 KB': 1e4, '100 KB': 1e5, '1 MB': 1e6, '6 MB': 6e6 };
const STEP_COUNTS = [3, 30, 300];

/** As many pieces as fill `bytes`. */
const fill = (bytes, piece) => times(Math.ceil(bytes / (piece(1).length + 1)), piece);

const records = (bytes, id = (index) => index) =>
  `[${fill(bytes, (index) => `{"sku":"${randomUUID()}","id":${id(index)},"price":${index % 1000}.25,"tags":["a","b"]}`)}]`;
const noise = (bytes) => randomBytes(bytes * 0.75).toString('base64');
const typed = (type, body) => ({ headers: { 'content-type': type }, body });
const upload = (bytes) =>
  `--edge\r\nContent-Disposition: form-data; name="file"; filename="a.bin"\r\n\r\n${noise(bytes)}\r\n--edge--\r\n`;

const SHAPES = {
  'Request: JSON records': (bytes) => ({ body: records(bytes) }),
  'Request: JSON records with 64-bit ids': (bytes) => ({ body: records(bytes, (index) => 2n ** 62n + BigInt(index)) }),
  'Request: one long string and a 64-bit id': (bytes) => ({ body: `{"id":9007199254740993,"file":"${noise(bytes)}"}` }),
  'Request: a form': (bytes) =>
    typed(
      'application/x-www-form-urlencoded',
      fill(bytes, (index) => `field${index}=${randomBytes(32).toString('hex')}`).join('&'),
    ),
  'Request: a file upload': (bytes) => typed('multipart/form-data; boundary=edge', upload(bytes)),
  'Response: JSON records': (bytes) => ({ reply: records(bytes) }),
  'Response: incompressible': (bytes) => ({ reply: noise(bytes) }),
};

export async function sizes(backend) {
  await withInstance({ ...(await tuned('our-echo')), memoryMb: 1024 }, backend, async (instance) => {
    async function measure({ reply, steps, ...request }, runs) {
      const [fresh, replayed] = [[], []];
      for (let run = 0; run < runs; run++) {
        const event = { ...httpEvent({ key: randomUUID(), ...request }), reply, steps };
        fresh.push((await instance.run([event])).cpuMs);
        replayed.push((await instance.run([event])).cpuMs);
      }
      return `${rounded(median(fresh))} / ${rounded(median(replayed))}`;
    }

    await instance.run(newPayments(500));
    const rows = [];
    for (const [shape, make] of Object.entries(SHAPES)) {
      const row = { '': shape };
      for (const [label, bytes] of Object.entries(SIZES)) row[label] = await measure(make(bytes), bytes < 1e6 ? 15 : 3);
      rows.push(row);
    }
    printTable('The middleware by size: CPU ms, new / replay', rows);

    const stepRows = [];
    for (const count of STEP_COUNTS) {
      const steps = times(count, () => noise(1000));
      const cpuMs = await measure({ steps }, count < 100 ? 9 : 3);
      const { dynamoDB } = await backend.callsDuring(() =>
        instance.run([{ ...httpEvent({ key: randomUUID() }), steps }]),
      );
      stepRows.push({ Steps: count, 'CPU ms, new / replay': cpuMs, 'Write units': capacityOf(dynamoDB).writeUnits });
    }
    printTable('Steps with results of 1 KB', stepRows);
  });
}
