/** What a test can arrange in the account, beside its instances. */
export interface AccountState {
  /** How many functions may run at once. */
  concurrency: number;
  /** The buses that exist. PutEvents accepts any other name too, as the real one does. */
  buses: Set<string>;
  /** By ARN, the attributes of each topic. */
  topics: Map<string, Record<string, string>>;
  eksClusters: Map<string, { endpoint: string; ca: string }>;
  /** The names of the secrets that wait out their recovery window. */
  deletedSecrets: Set<string>;
  disruptedZones: Set<string>;
  /** How long EC2 takes to list the new start of an event that has been moved. */
  moveShowsAfterMs: number;
  /** By id, the numbers of each one's versions. */
  launchTemplates: Map<string, { latest: number; default: number }>;
}

export function freshAccount(): AccountState {
  return {
    concurrency: 1000,
    buses: new Set(['default']),
    topics: new Map(),
    eksClusters: new Map(),
    deletedSecrets: new Set(),
    disruptedZones: new Set(),
    moveShowsAfterMs: 90_000,
    launchTemplates: new Map(),
  };
}
