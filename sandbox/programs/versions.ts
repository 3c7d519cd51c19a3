/** The releases of Kubernetes that the sandbox can run, the newest first. */
export const KUBERNETES_VERSIONS = ['1.34.3', '1.29.4', '1.24.3'] as const;

/** The one that DRAINWARD_KUBERNETES names, as in `1.24`, or else the newest. */
export function chosenVersion(env: NodeJS.ProcessEnv = process.env): string {
  const wanted = env.DRAINWARD_KUBERNETES;
  const version = KUBERNETES_VERSIONS.find((each) => !wanted || `${each}.`.startsWith(`${wanted}.`));
  if (version) return version;
  throw new Error(`DRAINWARD_KUBERNETES is ${wanted}, but the sandbox runs only ${KUBERNETES_VERSIONS.join(', ')}`);
}

/** Whether the chosen release is 1.`minor` or later. */
export function isAtLeast(minor: number): boolean {
  return Number(chosenVersion().split('.')[1]) >= minor;
}
