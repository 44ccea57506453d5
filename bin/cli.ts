#!/usr/bin/env node
import { main } from '../lib/tools/cli/main.js';

await main(process.argv.slice(2));
// The runner's threads would keep the process alive. Exiting in the callback lets the output drain first.
process.stdout.write('', () => process.exit());
