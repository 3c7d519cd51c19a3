import { instanceIdOf } from '../api/objects.js';
import { type Evidence, recordOf } from './evidence.js';

/** An instance may begin to end between AWS's answer and the write that relied on it. */
const ANSWER_LASTS_MS = 500;

export function endingNodesStayCordoned(evidence: Evidence): string[] {
  return evidence.writes
    .filter(({ resource, body }) => resource === 'nodes' && /"unschedulable":(null|false)/.test(JSON.stringify(body)))
    .filter((entry) => {
      const node = evidence.before('nodes', entry);
      const endingAt = evidence.aws.instances.get((node && instanceIdOf(node)) ?? '')?.endingAt;
      // `undo` and `uninstall` are a person's own word, and need no AWS. A roll's word is not.
      const isAsked =
        evidence.settings.isUninstalled ||
        JSON.stringify(entry.body).includes('undone') ||
        (!node?.metadata.annotations?.['drainward/roll'] &&
          recordOf(node).causes?.some(({ kind }) => kind === 'manual'));
      return endingAt !== undefined && entry.receivedAt > endingAt + ANSWER_LASTS_MS && !isAsked;
    })
    .map(({ name }) => `node ${name} was uncordoned while its instance was ending`);
}
