import type { Kube, TableRow } from './client.js';
import { pathOf } from './paths.js';

const ROWS_A_PAGE = 2500;

/** The server cannot select Nodes by a condition, so this reads the short table that `kubectl get` prints. */
export async function listReadiness(kube: Kube): Promise<{ name: string; isReady: boolean }[]> {
  const read = ({ Name = '', Status = '' }: TableRow): { name: string; isReady: boolean } => ({
    name: Name,
    isReady: Status.split(',').includes('Ready'),
  });
  return (await kube.list(pathOf('nodes'), read, { asTable: true, limit: ROWS_A_PAGE })).items;
}
