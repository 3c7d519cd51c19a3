import { messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import { readHeartbeat } from '../kubernetes/heartbeat.js';
import type { Reason } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import type { Life, RollTurn } from '../model/roll.js';
import type { Observer } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { machineFor } from '../targets/pairing.js';
import { SECOND } from '../time.js';
import { hasRebooted, lifeOf, whyNotAlive } from './pure/roll.js';

const ASKS_EVERY = 2 * SECOND;

/** Looks for evidence that a node has outlived the roll's command. */
export class LifeWatch {
  /** After an interruption this is later than the truth, which only makes the wait longer. */
  private readonly commandEndedAt: number;
  private life: Life | undefined;
  private refusal: { readonly reason: Reason; readonly until: number } | undefined;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    private readonly turn: RollTurn,
  ) {
    this.commandEndedAt = ports.kube.now();
  }

  /** A no is repeated for a while without asking again, but a yes is always fresh. */
  async whyNotAlive(node: Node): Promise<Reason | undefined> {
    if (this.refusal && Date.now() < this.refusal.until) return this.refusal.reason;
    const answer = await this.ask(node);
    // An instance that Auto Scaling holds still sends heartbeats, so a failed read must not outweigh what was seen.
    const life = answer.kind === 'unknown' && this.life?.kind === 'ending' ? this.life : answer;
    this.life = life;
    const heartbeatAt = life.kind === 'unknown' ? await readHeartbeat(this.ports.kube, node.name) : 0;
    const signs = { hasRebooted: hasRebooted(node, this.turn), heartbeatAt, commandEndedAt: this.commandEndedAt };
    const reason = whyNotAlive(life, signs);
    if (!reason && life.kind === 'unknown') {
      const text = `node/${node.name} lives, going by its ${signs.hasRebooted ? 'new boot id' : 'heartbeat'}, since AWS cannot be asked: ${life.message}`;
      say(this.ports, { kind: 'roll', subject: node.name, text });
    }
    this.refusal = reason && { reason, until: Date.now() + ASKS_EVERY };
    return reason;
  }

  private async ask(node: Node): Promise<Life> {
    const { aws, signal } = this.ports;
    const { machines } = this.observer;
    await machines.refresh().catch(unless(403));
    const ids = [node.instanceId ?? []].flat();
    const failures: { ec2?: string; autoScaling?: string } = {};
    const orNothing =
      (service: keyof typeof failures) =>
      (error: unknown): undefined => {
        failures[service] = messageOf(error);
      };
    const [instances, memberships] = await Promise.all([
      (await aws.ec2()).byIds(ids, signal).catch(orNothing('ec2')),
      (await aws.autoScaling()).memberships(ids, signal).catch(orNothing('autoScaling')),
    ]);
    const instance = instances?.get(node.instanceId ?? '');
    return lifeOf({ machine: machineFor(node, machines.items), instance, membership: memberships?.[0], failures });
  }
}
