import type { Aws } from '../aws/index.js';
import type { Config } from '../config/schema.js';
import type { Kube } from '../kubernetes/client.js';
import type { Reply } from '../model/attempt.js';
import type { PodAction, RollRequestAction } from '../model/decision.js';
import type { Progress, View } from '../model/progress.js';
import type { Unstored } from '../model/unstored.js';

/** All that the core needs from its host, which is a function or the CLI. */
export interface Ports {
  readonly config: Config;
  readonly kube: Kube;
  readonly aws: Aws;
  /**
   * Aborts the calls to AWS. It may fire later than the cluster's signal, so that a hook can still be completed when
   * the cluster hangs.
   */
  readonly signal: AbortSignal;
  /** The name of the person who runs the command. A function cannot tell who invokes it. */
  whoAsks?(): Promise<string | undefined>;
  report(progress: Progress): void;
  show?(view: View): void;
  /** For a host that prints every answer to an eviction, as kubectl does. */
  replied?(action: PodAction, reply: Reply): void;
  /** For a host that must repeat a refused eviction at least this often, as kubectl does. */
  readonly longestPause?: number;
  /** Has a roll begun for the node's cause, unless the node is in one. It does not wait for the roll. */
  askForRoll?(request: RollRequestAction): Promise<void>;
  /** Takes an account that the history did not take in time, and tries again once that holds up no work. */
  storeLater?(unstored: Unstored): Promise<void>;
}

export function say(ports: Ports, progress: Omit<Progress, 'at'>): void {
  ports.report({ ...progress, at: ports.kube.now() });
}
