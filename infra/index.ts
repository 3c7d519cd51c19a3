export { Drainward } from './drainward.js';
export type { DrainwardProps } from './props.js';
