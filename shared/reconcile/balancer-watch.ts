import { isNotSetUp } from '../aws/calls.js';
import { isOpen, recordedCauses } from '../decide/facts/causes.js';
import { standingCordon } from '../decide/facts/nodes.js';
import { mayWrite } from '../decide/facts/pause.js';
import { departureOf, latestReading } from '../decide/index.js';
import { isTransient, messageOf } from '../errors.js';
import { setBalancerReading, swapBalancerReading } from '../kubernetes/state.js';
import { listBindings } from '../kubernetes/target-groups.js';
import type { BalancerPoll, BalancerReading } from '../model/balancers.js';
import type { Observer } from '../observe/observer.js';
import { commonCluster } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';
import { shortened } from '../printable.js';
import { allInOrder } from '../wait.js';

/** The reading is stored in an annotation, which has a limit. */
const MOST_NAMED = 10;
const LONGEST_REJECTION = 300;

const watches = new WeakMap<Observer, BalancerWatch>();

/** The runners of one process share a watch. */
export function balancerWatchOf(ports: Ports, observer: Observer): BalancerWatch {
  const watch = watches.get(observer) ?? new BalancerWatch(ports, observer);
  watches.set(observer, watch);
  return watch;
}

/**
 * Asks the load balancers about every node that is leaving, and shares the answers through the state ConfigMap. Runners
 * take turns, so fifty nodes in fifty functions cost AWS no more calls than one does.
 */
export class BalancerWatch {
  poll: BalancerPoll = { isAsking: false };
  private isSharing = true;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
  ) {}

  ask(): void {
    if (this.poll.isAsking) return;
    this.poll = { ...this.poll, isAsking: true };
    void this.askIfFirst()
      .then(
        () => undefined,
        (error: unknown) => {
          this.remember({
            ...this.latest,
            nextAt: this.ports.kube.now() + this.ports.config.timings.askBalancersEvery,
          });
          return { message: messageOf(error), isNotSetUp: isNotSetUp(error) };
        },
      )
      .then((failure) => {
        this.poll = { ...this.poll, isAsking: false, failure };
        this.observer.ring();
      });
  }

  private get latest(): BalancerReading {
    return latestReading(this.observer.snapshot({ balancerPoll: this.poll }));
  }

  private remember(reading: BalancerReading): void {
    this.poll = { ...this.poll, reading };
  }

  private async askIfFirst(): Promise<void> {
    const { kube, aws } = this.ports;
    const { observer } = this;
    if (!(await this.claim())) return;
    let claimedAt = kube.now();
    const signal = AbortSignal.any([this.ports.signal, observer.stopped]);
    const renewClaim = async (): Promise<void> => {
      if (kube.now() < claimedAt + this.ports.config.timings.balancerClaimLasts / 2) return;
      claimedAt = kube.now();
      await this.share({ ...this.latest, nextAt: claimedAt + this.ports.config.timings.balancerClaimLasts });
    };

    const [bindings] = await allInOrder([listBindings(kube), observer.nodes.refresh()]);
    const { answers: known } = this.latest;
    const departures = observer.nodes.items.flatMap((node) => {
      const cordon = standingCordon(node);
      if (cordon?.excludedAt === undefined || !recordedCauses(node).some(isOpen)) return [];
      return [
        {
          key: departureOf(node, cordon),
          instanceId: node.instanceId,
          targets: [node.instanceId ?? [], cordon.podAddresses ?? []].flat(),
        },
      ];
    });
    const instanceIds = departures
      .filter(({ key }) => known[key] !== null)
      .flatMap(({ instanceId }) => instanceId ?? []);
    const bound = bindings.map(({ arn }) => arn);
    const question = { clusterName: await this.clusterName(instanceIds, signal), bound, instanceIds };
    const { found, rejected } = await (await aws.balancers()).registrations(question, {
      signal,
      beforeCall: renewClaim,
    });

    const answers = departures.map(({ key, targets }) => [
      key,
      known[key] === null ? null : (targets.map((target) => found.get(target)).find((each) => each) ?? null),
    ]);
    const named = bindings
      .filter(({ arn }) => rejected.has(arn))
      .slice(0, MOST_NAMED)
      .map(({ key, arn }) => [key, shortened(rejected.get(arn) ?? '', LONGEST_REJECTION)]);
    await this.share({
      nextAt: kube.now() + this.ports.config.timings.askBalancersEvery,
      answers: Object.fromEntries(answers),
      rejected: Object.fromEntries(named),
    });
  }

  /**
   * Tries to become the runner that asks next, and says whether it has. A runner that may not write the ConfigMap asks
   * without sharing.
   */
  private async claim(): Promise<boolean> {
    const { kube } = this.ports;
    if (!this.isSharing) return true;
    try {
      const reading = { ...this.latest, nextAt: kube.now() + this.ports.config.timings.balancerClaimLasts };
      const written = await swapBalancerReading(kube, this.observer.snapshot().state, reading);
      if (written) this.observer.state.put(written);
      else await this.observer.state.refresh();
      return written !== undefined;
    } catch (error) {
      if (isTransient(error)) throw error;
      this.isSharing = false;
      return true;
    }
  }

  private async share(reading: BalancerReading): Promise<void> {
    if (this.isSharing && mayWrite(this.observer.snapshot())) {
      // A failure is harmless, because the other runners then ask for themselves.
      await setBalancerReading(this.ports.kube, reading).then(
        (state) => this.observer.state.put(state),
        () => {},
      );
    }
    this.remember(reading);
  }

  private async clusterName(instanceIds: readonly string[], signal: AbortSignal): Promise<string | undefined> {
    const { clusterName } = this.observer.snapshot().profile;
    return clusterName ?? commonCluster((await (await this.ports.aws.ec2()).byIds(instanceIds, signal)).values());
  }
}
