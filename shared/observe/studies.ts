import pLimit from 'p-limit';
import { neverAllows } from '../decide/facts/budgets.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf, selectorText } from '../kubernetes/paths.js';
import { readPod } from '../kubernetes/read-pod.js';
import { listScales } from '../kubernetes/scales.js';
import type { Budget } from '../model/cluster.js';
import type { Study } from '../model/workloads.js';
import { MINUTE, SECOND } from '../time.js';

const MOST_AT_ONCE = 4;
const GOOD_FOR = MINUTE;
/** A budget that changes more often than this is making way by itself, and nobody needs a remedy. */
const STILL_FOR = 2 * SECOND;

interface Reading<T> {
  readonly at: number;
  readonly version?: string;
  readonly result: Promise<T>;
}

/** What lies behind the budgets that hold pods. Only the wording of remedies uses it, so a read that fails is let go. */
export class Studies {
  /** By the budget's key. */
  readonly byBudget = new Map<string, Study>();
  private readonly readings = new Map<string, Reading<void>>();
  private readonly scales = new Map<string, Reading<Study['scales']>>();
  private readonly changes = new Map<string, { readonly version: string; readonly at: number }>();
  private readonly limit = pLimit(MOST_AT_ONCE);

  constructor(
    private readonly kube: Kube,
    private readonly onChange: () => void,
  ) {}

  async load(budgets: readonly Budget[]): Promise<void> {
    await Promise.all(budgets.map((budget) => this.study(budget)));
  }

  /** Reads in the background, and only for a budget that looks too tight or has stopped changing. */
  follow(budgets: readonly Budget[]): void {
    for (const budget of budgets) {
      const { key, version } = budget;
      if (this.changes.get(key)?.version !== version) this.changes.set(key, { version, at: Date.now() });
      const isStill = Date.now() - (this.changes.get(key)?.at ?? 0) >= STILL_FOR;
      if (isStill || (neverAllows(budget) && !this.readings.has(key))) void this.study(budget);
    }
  }

  private study(budget: Budget): Promise<void> {
    const { key, version, namespace, selector = {} } = budget;
    const known = this.readings.get(key);
    if (known?.version === version && Date.now() - known.at < GOOD_FOR) return known.result;
    const result = this.limit(async () => {
      const [pods, scales] = await Promise.all([
        this.kube
          .list(pathOf('pods', { namespace }), readPod, { labelSelector: selectorText(selector) })
          .catch(() => {}),
        neverAllows(budget) ? this.scalesIn(namespace) : undefined,
      ]);
      this.byBudget.set(key, { pods: pods?.items ?? [], scales });
      this.onChange();
    });
    this.readings.set(key, { at: Date.now(), version, result });
    return result;
  }

  private scalesIn(namespace: string): Promise<Study['scales']> {
    const known = this.scales.get(namespace);
    if (known && Date.now() - known.at < GOOD_FOR) return known.result;
    const result = listScales(this.kube, namespace).catch(() => undefined);
    this.scales.set(namespace, { at: Date.now(), result });
    return result;
  }
}
