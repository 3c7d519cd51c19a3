import { type GroupOptions, GroupPool } from './group-pool.js';
import { MachineDeploymentPool } from './machine-deployment-pool.js';
import { MachineSetPool } from './machine-set-pool.js';
import type { Pool, PoolOptions, PoolWorld } from './pool.js';

/** The pools whose owners launch and end nodes. Those of Machines need a sandbox with `owners`. */
export class Pools {
  all: Pool[] = [];

  constructor(private readonly world: PoolWorld) {}

  group(options: GroupOptions): Promise<GroupPool> {
    return this.add(new GroupPool(this.world, options));
  }

  machineSet(options: PoolOptions): Promise<MachineSetPool> {
    return this.add(new MachineSetPool(this.world, options));
  }

  machineDeployment(options: PoolOptions): Promise<MachineDeploymentPool> {
    return this.add(new MachineDeploymentPool(this.world, options));
  }

  async stop(): Promise<void> {
    await Promise.all(this.all.splice(0).map((pool) => pool.stop()));
  }

  private add<Kind extends Pool>(pool: Kind): Promise<Kind> {
    this.all.push(pool);
    return pool.start();
  }
}
