import type { FenceObstacle } from '../model/blocker.js';
import { look, type Words } from './remedy.js';

/** Each entry has the words that follow "is not fenced, because", and then the remedy. */
export const FENCE_OBSTACLES: Record<FenceObstacle, Words> = {
  'not-silent': ['its kubelet still sends heartbeats', 'A live kubelet can stop its pods, so drain the node instead.'],
  'nothing-held': [
    "it holds no controller's pod with a volume, and none of a StatefulSet",
    'Kubernetes replaces its other pods by itself.',
  ],
  'control-plane': ['it is part of the control plane', "Use the platform's own procedure for control-plane nodes."],
  updating: [
    'the Machine Config Operator is updating it',
    'It may be rebooting.',
    look('To follow the update', 'oc', 'get', 'machineconfigpool'),
  ],
  'many-silent': [
    'over a fifth of the workers are silent',
    'That suggests a network fault, and their pods may still be serving. Look for that first.',
  ],
  'no-other-node': ['no other worker could take its pods', 'Add or uncordon another node first.'],
  'not-listed': ['EC2 does not list its instance', 'Check the AWS region and account in use.'],
  foreign: ["its instance does not have this cluster's tag", 'Check clusterName and the tags.'],
  managed: ['EKS Auto Mode owns its instance', 'Only EKS can stop or replace it.'],
  'instance-store': [
    'a stop would erase its instance store',
    'If that data may go, stop the instance yourself. drainward then frees its pods.',
  ],
  'storage-unknown': [
    'EC2 has not said whether it has an instance store',
    'Check the permission ec2:DescribeInstanceTypes.',
  ],
  'stop-refused': [
    'EC2 will not stop its instance',
    'Lift its stop protection and fence it again, or terminate it yourself. drainward then frees its pods.',
  ],
};
