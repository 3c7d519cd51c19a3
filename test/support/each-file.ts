import { afterAll, vi } from 'vitest';

// A worker runs one file after another in the same process, so undo what a file has done to that process.
const env = { ...process.env };
afterAll(() => {
  vi.useRealTimers();
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
});
