// The entry to the decisions. Other folders import only this file, and the plain questions in `facts/`.

export { deathOccurrence } from './causes/dead-instance.js';
export { isFenceTask, mayBeFenced, requestedFence } from './causes/fence.js';
export { whyNotFence } from './causes/fence-obstacles.js';
export { hookCause, hookOccurrence, isHookTask, isLeaving, uncompletedHook } from './causes/hook.js';
export {
  followsInstance,
  followsLiveNode,
  isDue,
  ownKindOf,
  policyOf,
  readsMachines,
  taskPolicyOf,
  wantsSurges,
} from './causes/index.js';
export { maintenanceCause } from './causes/maintenance.js';
export { type DrainRequest, manualCause } from './causes/manual.js';
export { type InstanceCheck, ROUTINE_CHECK } from './causes/policy.js';
export { rebalanceCause } from './causes/rebalance.js';
export { admit, newsIn, refreshCauses } from './causes/refresh.js';
export { spotCause } from './causes/spot.js';
export { isBeingFinished, isStuck } from './causes/stuck-machine.js';
export { departureOf, latestReading } from './drain/balancers.js';
export { decideEvictions } from './drain/evict-tier.js';
export { scheduleOf } from './drain/schedule.js';
export { endOfJobs } from './drain-options.js';
export { isInScope, missingConsent } from './kubectl-terms.js';
export { isSurging } from './letting-go/detached-pods.js';
export { deservesHook, hookEndsAt, lettingGo } from './letting-go/machines.js';
export { mayRecreateNodes } from './lost-node.js';
export { holdEndsAt, isHeld, unholdNode } from './machines/node-hold.js';
export { machineRefusal } from './machines/refusals.js';
export { holdsOnSkipping, machineHold, machineRecord, skipAnnotationsBefore, takeOverAt } from './machines/rungs.js';
export { underControllerTerms } from './machines/terms.js';
export { decide, type Remediation } from './remediation.js';
export { mayBePressing, startOf, waitingSince } from './rules/calendar.js';
export { canHavePlace, claimPlace, placeCount, withUnseenClaims } from './rules/places.js';
export { recordFaultNotes, whyPaused, whyReadOnly, whyTooNew } from './rules/read-only.js';
export { machineAwaitingSuccessor } from './rules/replacements.js';
export { whyRefused } from './rules/safeguards.js';
export { isGuarded, isNodeInScope, levelOf } from './rules/scope.js';
export { NEWS_ARRIVES_WITHIN } from './rules/waits.js';
export { delayOf, namespaceObstacle, ownObstacle, wishOf } from './surge/obstacles.js';
