import { setFlagsFromString } from 'node:v8';

// A sweep allocates a lot of memory and keeps little of it. Without these flags, V8 grows the heap to twice what is
// needed.
setFlagsFromString('--semi-space-growth-factor=1');
setFlagsFromString('--heap-growing-percent=30');
