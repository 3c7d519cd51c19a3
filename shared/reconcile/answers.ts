import { hasUnboundPods } from '../kubernetes/bindings.js';
import { readClaims } from '../kubernetes/claims.js';
import type { Kube } from '../kubernetes/client.js';
import type { Node } from '../model/cluster.js';
import type { NodeContents } from '../model/decision.js';
import { SECOND } from '../time.js';
import { within } from '../wait.js';

/** The answers to a decision's questions about the cluster, kept for the decisions after it. */
export class Answers {
  private readonly volumesByClaim = new Map<string, string | undefined>();
  private bindings: NonNullable<NodeContents['bindings']> = { askedAt: 0, mayBeInFlight: true };

  constructor(private readonly kube: Kube) {}

  get soFar(): Pick<NodeContents, 'volumesByClaim' | 'bindings'> {
    return { volumesByClaim: this.volumesByClaim, bindings: this.bindings };
  }

  async readClaims(claims: readonly string[]): Promise<void> {
    for (const [claim, volume] of await readClaims(this.kube, claims)) this.volumesByClaim.set(claim, volume);
  }

  async checkBindings(): Promise<void> {
    const askedAt = this.kube.now();
    // Without an answer, the drain only waits a little longer.
    const mayBeInFlight = (await within(SECOND, hasUnboundPods(this.kube)).catch(() => true)) ?? true;
    this.bindings = { ...this.bindings, askedAt, mayBeInFlight };
  }

  /** The scheduler's time to hear of a cordon counts from when this runner first sees it. */
  noteNode(node: Node | undefined): void {
    const cordonSeenAt = node?.isCordoned ? (this.bindings.cordonSeenAt ?? this.kube.now()) : undefined;
    this.bindings = { ...this.bindings, cordonSeenAt };
  }
}
