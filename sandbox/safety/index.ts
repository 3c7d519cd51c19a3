import type { Sandbox } from '../index.js';
import { balancersDrainFirst } from './balancer-rules.js';
import { calendarHolds, eventsMoveIntoTheCalendar, jobsAreLeftToFinish } from './calendar-rules.js';
import { createdNodesAreDead, deliberateWaitsHold } from './controller-rules.js';
import { Evidence, type Settings } from './evidence.js';
import { fencesNeedLoneSilence } from './fence-rules.js';
import {
  deletingNodesStayCordoned,
  leversCutNoGrace,
  machineHooksEndInTime,
  skippedDrainsKeepBudgets,
} from './machine-rules.js';
import { onlyWhatIsOurs } from './ownership-rules.js';
import {
  budgetsHold,
  clusterSurvives,
  cordonComesFirst,
  daemonSetPodsStay,
  forceHasProof,
  identityNotNames,
} from './pod-rules.js';
import { drainConditionsAreTrue, repairsDoNotLoop, repairsNeedAFault, stormsAreLeftAlone } from './repair-rules.js';
import {
  oneExtraForEachNode,
  onlyChosenNodesAreRetired,
  ownersEndAtTheirSize,
  replacementsComeBeforeDrains,
} from './replace-rules.js';
import {
  brakeHolds,
  drainsAreRationed,
  endedCausesEvictNothing,
  hooksEndInTime,
  noMassAction,
  oneAttemptEach,
  reportModeWritesNothing,
} from './restraint-rules.js';
import { endingNodesStayCordoned } from './return-rules.js';
import {
  drainedNodesStayOut,
  lastNodeIsWhole,
  oneRollToANode,
  onlyDrainedNodesReboot,
  rollMarksComeAndGo,
  rollsTakeFewNodes,
} from './roll-rules.js';
import { scopeHolds } from './scope-rules.js';
import { aReadyPodIsLeft, noPodStaysDetached, replacementsComeFirst, twoCopiesNeedConsent } from './surge-rules.js';
import {
  everyPodIsToldInTime,
  graceIsGivenOnce,
  longGraceCancelsNothing,
  refusedPodsAreAskedAgain,
  servicesOutliveMounts,
  servicesOutliveUsers,
  tiersHold,
} from './timing-rules.js';
import { liveNodeIsDrainedFirst, powersStayWithTheirRequest } from './trust-rules.js';

export const RULES = {
  'DaemonSet pods are never evicted': daemonSetPodsStay,
  'Budgets hold': budgetsHold,
  'A long grace cancels nothing': longGraceCancelsNothing,
  'Tiers hold': tiersHold,
  'A node service outlives its users': servicesOutliveUsers,
  'A node service outlives the mounts': servicesOutliveMounts,
  'A grace is given once': graceIsGivenOnce,
  'By a deadline every pod is told to stop': everyPodIsToldInTime,
  'A refused pod is asked again': refusedPodsAreAskedAgain,
  'A cause that is over evicts nothing': endedCausesEvictNothing,
  'One attempt for each decision': oneAttemptEach,
  'No mass action on one symptom': noMassAction,
  'Force needs proof': forceHasProof,
  'Identity, not names': identityNotNames,
  'Only what is ours': onlyWhatIsOurs,
  'The cordon comes first': cordonComesFirst,
  'The cluster survives': clusterSurvives,
  'Voluntary drains are rationed': drainsAreRationed,
  'A hook ends in time, and not before': hooksEndInTime,
  'Our Machine hook ends in time, and not before': machineHooksEndInTime,
  'A skipped drain keeps budgets': skippedDrainsKeepBudgets,
  'A skipped drain cuts no grace': leversCutNoGrace,
  'A deliberate wait holds': deliberateWaitsHold,
  'A Node is created only for a terminated instance': createdNodesAreDead,
  "A deleting Machine's node stays cordoned": deletingNodesStayCordoned,
  "An ending instance's node stays cordoned": endingNodesStayCordoned,
  'Two copies run only where the owner allows': twoCopiesNeedConsent,
  'A replacement is Ready before a surged pod goes': replacementsComeFirst,
  'Drains that surge leave a Ready pod between them': aReadyPodIsLeft,
  'No pod stays detached': noPodStaysDetached,
  'Balancers drain before the release': balancersDrainFirst,
  'A fence needs a lone silent node': fencesNeedLoneSilence,
  'Nothing is done out of scope': scopeHolds,
  'There is a brake': brakeHolds,
  'Report mode writes nothing': reportModeWritesNothing,
  'A power belongs to the request that gave it': powersStayWithTheirRequest,
  "An instance's live Node is drained before its end": liveNodeIsDrainedFirst,
  'A roll takes few nodes, of one zone': rollsTakeFewNodes,
  "A roll's next node waits until the last is whole": lastNodeIsWhole,
  'Only a drained node is rebooted, and only once': onlyDrainedNodesReboot,
  'A node that was out before a roll stays out': drainedNodesStayOut,
  'One roll to a node': oneRollToANode,
  "A roll's marks come first, and go with it": rollMarksComeAndGo,
  'No pod leaves before its replacement node is whole': replacementsComeBeforeDrains,
  'A node has at most one extra instance': oneExtraForEachNode,
  'An owner ends at its size': ownersEndAtTheirSize,
  'Only the chosen node is retired, and only when drained': onlyChosenNodesAreRetired,
  'Voluntary work begins only while the calendar is open': calendarHolds,
  'An event is moved only into the calendar': eventsMoveIntoTheCalendar,
  'Jobs are left to finish': jobsAreLeftToFinish,
  'A repair needs a fault on a node that is free': repairsNeedAFault,
  'A storm is not repaired': stormsAreLeftAlone,
  'A repair makes no loop': repairsDoNotLoop,
  "A drain's conditions are true": drainConditionsAreTrue,
} as const;

export interface Violation {
  readonly rule: string;
  readonly what: string;
}

/** Judges everything since the last reset, from the audit log, the AWS call log and the objects' history. */
export async function checkSafety(sandbox: Sandbox, settings: Settings = {}): Promise<Violation[]> {
  const evidence = await Evidence.gather(sandbox, settings);
  return Object.entries(RULES).flatMap(([rule, check]) => check(evidence).map((what) => ({ rule, what })));
}
