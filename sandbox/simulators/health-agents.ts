import { type Api, ignoring } from '../api/client.js';
import { timestamp } from '../api/objects.js';

/** For each agent, a condition's status on a healthy node and after a fault. */
const AGENTS = {
  'node-problem-detector': { healthy: 'False', faulty: 'True', types: ['KernelDeadlock', 'ReadonlyFilesystem'] },
  eks: { healthy: 'True', faulty: 'False', types: ['KernelReady', 'NetworkingReady', 'AcceleratedHardwareReady'] },
};

export interface Fault {
  readonly type: string;
  readonly reason: string;
  /** How long ago it began. */
  readonly agoMs?: number;
  /** The hardware is really broken, so the agent finds the fault again this long after each of its restarts. */
  readonly returnsAfterMs?: number;
}

/** An agent starts some time after its kubelet, and until then the Node shows the conditions from before the boot. */
const STARTS_AFTER_MS = 600;

/**
 * node-problem-detector and the EKS node monitoring agent. A condition latches until its agent restarts. A restart makes
 * every condition healthy, whether or not anything has been repaired.
 */
export class HealthAgents {
  private readonly faults = new Map<string, Fault[]>();
  private readonly timers = new Set<NodeJS.Timeout>();

  constructor(
    private readonly api: Api,
    private readonly report: (error: unknown) => void,
  ) {}

  /** The agent to which the condition belongs notices the fault. */
  fault(node: string, fault: Fault): Promise<void> {
    this.faults.set(node, [...(this.faults.get(node) ?? []).filter(({ type }) => type !== fault.type), fault]);
    return this.write(node, fault, 'faulty');
  }

  async restart(node: string): Promise<void> {
    const faults = this.faults.get(node) ?? [];
    this.faults.delete(node);
    for (const fault of faults) {
      await this.write(node, { type: fault.type, reason: 'NoFault' }, 'healthy');
      if (fault.returnsAfterMs !== undefined)
        this.later(fault.returnsAfterMs, () => this.fault(node, { ...fault, agoMs: 0 }));
    }
  }

  /** The agent crashes and finds the fault again, over and over, until the sandbox is reset. */
  async flap(
    node: string,
    fault: Fault,
    { faultyMs, healthyMs }: { faultyMs: number; healthyMs: number },
  ): Promise<void> {
    await this.fault(node, fault);
    this.later(faultyMs, async () => {
      await this.restart(node);
      this.later(healthyMs, () => this.flap(node, { ...fault, agoMs: 0 }, { faultyMs, healthyMs }));
    });
  }

  followBoot(node: string): void {
    if (this.faults.has(node)) this.later(STARTS_AFTER_MS, () => this.restart(node));
  }

  reset(): void {
    for (const timer of this.timers) clearTimeout(timer);
    this.timers.clear();
    this.faults.clear();
  }

  private async write(node: string, { type, reason, agoMs = 0 }: Fault, state: 'healthy' | 'faulty'): Promise<void> {
    const agent = Object.values(AGENTS).find(({ types }) => types.includes(type));
    if (!agent) throw new Error(`No simulated agent reports ${type}`);
    const lastTransitionTime = new Date(Date.now() - agoMs).toISOString().replace(/\.\d+Z$/, 'Z');
    const conditions = [{ type, status: agent[state], reason, lastTransitionTime, lastHeartbeatTime: timestamp() }];
    const written = await this.api
      .patchStatus('nodes', node, { status: { conditions } }, 'strategic')
      .catch(ignoring(404));
    // A flap of a Node that has gone, as after a reset, ends here.
    if (!written) throw new NodeGone();
  }

  private later(ms: number, run: () => Promise<void>): void {
    const timer = setTimeout(() => {
      this.timers.delete(timer);
      run().catch((error: unknown) => error instanceof NodeGone || this.report(error));
    }, ms);
    this.timers.add(timer.unref());
  }
}

class NodeGone extends Error {}
