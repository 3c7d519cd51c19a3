import * as z from 'zod';
import { duration } from './duration.js';

export const REMEDIES = ['drain', 'reboot', 'replace'] as const;
const STATUSES = ['True', 'False', 'Unknown'] as const;

const withStatus = (status: string, types: string): [string, string][] =>
  types.split(' ').map((type) => [type, status]);

/** By type, the status that means a fault. The EKS node monitoring agent's conditions have the opposite sense to the others. */
export const KNOWN_FAULTS: ReadonlyMap<string, string> = new Map([
  ...withStatus('True', 'KernelDeadlock ReadonlyFilesystem XfsShutdown CperHardwareErrorFatal KubeletUnhealthy'),
  ...withStatus('True', 'ContainerRuntimeUnhealthy FrequentKubeletRestart FrequentContainerdRestart'),
  ...withStatus('True', 'GpuMemWatch GpuNvlinkWatch SysLogsXIDError SysLogsGPUFallenOff'),
  ...withStatus('False', 'KernelReady ContainerRuntimeReady NetworkingReady StorageReady AcceleratedHardwareReady'),
]);

const BUILT_IN_FAULTS: ReadonlyMap<string, string> = new Map([
  ['Ready', 'False'],
  ...withStatus('True', 'MemoryPressure DiskPressure PIDPressure NetworkUnavailable'),
]);

const KNOWN_TYPES = [...KNOWN_FAULTS.keys(), ...BUILT_IN_FAULTS.keys()];

/** Whether every healthy node has this condition with this status. */
export function isHealthy(type: string, status: string): boolean {
  const fault = KNOWN_FAULTS.get(type) ?? BUILT_IN_FAULTS.get(type);
  return fault !== undefined && status !== fault && status !== 'Unknown';
}

/** YAML reads an unquoted True or False as a boolean. */
function asStatus(value: boolean | string): string {
  return STATUSES.find((status) => status.toLowerCase() === String(value).toLowerCase()) ?? String(value);
}

const ruleSchema = z
  .strictObject({
    condition: z.string().regex(/^[\w./-]{1,316}$/, "must be a Node condition's type, such as KernelDeadlock"),
    status: z.preprocess(
      (value: (typeof STATUSES)[number]) => (value === undefined ? value : asStatus(value)),
      z.enum(STATUSES),
    ),
    for: duration(),
    reasons: z.array(z.string().min(1)).min(1, 'must list a reason. Without the key, every reason counts').optional(),
    then: z.enum(REMEDIES).default('drain'),
  })
  .check(({ value: { condition, status }, issues }) => {
    const message = `must not be ${status}, because ${condition} has that status on a healthy node`;
    const meant = /^NotReady$/i.test(condition)
      ? 'Ready'
      : KNOWN_TYPES.find((type) => type.toLowerCase() === condition.toLowerCase());
    if (meant && meant !== condition)
      issues.push({
        code: 'custom',
        input: condition,
        path: ['condition'],
        message: `would never match. Did you mean ${meant}?`,
      });
    if (isHealthy(condition, status)) issues.push({ code: 'custom', input: undefined, path: ['status'], message });
  });

export type RepairRule = z.output<typeof ruleSchema>;

export const repairSchema = z.array(ruleSchema).max(50);
