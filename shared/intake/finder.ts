import { isSilent } from '../decide/facts/nodes.js';
import { findLostNodes } from '../kubernetes/lost-nodes.js';
import type { Node } from '../model/cluster.js';
import type { Instance } from '../model/instance.js';
import { locateNodes, soon } from '../observe/locate.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';

/** Finds the instance that an event names, and its Node. */
export class Finder {
  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    /** Whether a cluster that cannot be reached is an answer, and not an error. */
    private readonly outlivesOutage: boolean,
  ) {}

  async nodeOf(
    instanceId: string,
    known?: Promise<Instance | undefined>,
    locate = locateNodes,
  ): Promise<Node | 'unreachable' | undefined> {
    const { observer } = this;
    try {
      await observer.load({ withMachines: false });
      await locate(this.ports, observer, [instanceId], known);
      const { node } = observer.find({ instanceId });
      // A running instance with a silent Node may have registered again, under another name.
      if (node && isSilent(node) && (await soon(known))?.state !== 'terminated') await observer.readEveryNode();
      return observer.find({ instanceId }).node;
    } catch (error) {
      if (this.outlivesOutage) return 'unreachable';
      throw error;
    }
  }

  /** Whether a volume is still attached to an instance that has no Node. Every Node must have been read. */
  async hasLostNode(instanceId: string): Promise<boolean> {
    const lost = await findLostNodes(this.ports.kube, this.observer.nodes.items);
    return lost.some((each) => each.instanceId === instanceId);
  }

  async instance(id: string): Promise<Instance | undefined> {
    return (await (await this.ports.aws.ec2()).byIds([id], this.ports.signal)).get(id);
  }
}
