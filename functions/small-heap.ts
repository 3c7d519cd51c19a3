import { setFlagsFromString } from 'node:v8';

// A sweep makes much garbage and keeps little. Left to itself, V8 lets the heap grow to twice what that needs.
setFlagsFromString('--semi-space-growth-factor=1');
setFlagsFromString('--heap-growing-percent=30');
