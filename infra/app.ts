import { App } from 'aws-cdk-lib';
import { parseClusters } from '../shared/config/clusters.js';
import { readDocument } from '../shared/config/load.js';
import { BadInput } from '../shared/errors.js';
import { printableLines } from '../shared/printable.js';
import { addStacks } from './stacks.js';

const app = new App();
const file = String(app.node.tryGetContext('config') ?? 'clusters.yaml');
try {
  addStacks(app, parseClusters(await readDocument(file), file));
} catch (error) {
  if (!(error instanceof BadInput)) throw error;
  console.error(printableLines(error.message));
  process.exit(2);
}
app.synth();
