import { BaseSequencer } from 'vitest/node';

/** A worker is replaced when the next file is of another project, so each project's files stay together. */
const PROJECTS = ['oldest', 'own-crds', 'sandbox', 'pure', 'alone'];

/** These take far longer than their size suggests. Without times from an earlier run, Vitest goes by size. */
const LONG =
  /\/test\/(guides|resilience\/(crash|mix)|(rolls|replace)\/crashes|replace\/unattended|repair\/repair|large\/drain|openshift\/hasty|(adoption|deploy)\/stack[\w-]*)\.test\.ts$/;

/** Starts the longest files first, so that no core idles at the end while one of them runs on. */
export class LongestFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ project, moduleId }) => 2 * PROJECTS.indexOf(project.name) + (LONG.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}
