import { useSandbox } from '../support/sandbox.js';
import { ALL_KINDS, testClusterApi } from './cluster-api-cases.js';

testClusterApi(await useSandbox({ otherMachines: 'v1beta1', installed: ALL_KINDS, byHand: true }));
