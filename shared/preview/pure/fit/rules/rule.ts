import type { Node, Pod } from '../../../../model/cluster.js';
import type { Layout } from '../layout.js';

/** Works out what it needs to know of a pod once, and gives a test for nodes. It gives none if any node would do. */
export type Rule = (pod: Pod, layout: Layout) => ((node: Node) => boolean) | undefined;
