import picocolors from 'picocolors';
import type { Options } from '../program.js';
import type { Display } from './display.js';
import { plainDisplay } from './display.js';

export async function openDisplay({ json }: Options): Promise<Display> {
  const isLive = !json && process.stdout.isTTY && process.env.TERM !== 'dumb';
  if (!isLive) return plainDisplay(json ? process.stderr : process.stdout);
  const { LiveDisplay } = await import('./live.js');
  return new LiveDisplay(picocolors.createColors(!process.env.NO_COLOR));
}
