import { fail } from '../core/errors.js';

/** A launcher, as its environment shows it. */
export interface Launch {
  /** The variable that gave it away. */
  readonly variable: string;
  /** How many processes it started, if it says. */
  readonly processes: number | undefined;
}

/** Open MPI's mpirun, MVAPICH's, and those that speak PMI, such as MPICH's. */
const mpiSizeVariables = ['OMPI_COMM_WORLD_SIZE', 'MV2_COMM_WORLD_SIZE', 'PMI_SIZE'];

export function findLaunch(): Launch | undefined {
  const { env } = process;
  const variable = mpiSizeVariables.find((name) => env[name]);
  if (variable !== undefined) return { variable, processes: Number(env[variable]) };
  // A batch script has SLURM_NTASKS, but no step. A step of one task, such as a shell, may have no way to start MPI.
  if (env.SLURM_STEP_NUM_TASKS) {
    const processes = Number(env.SLURM_STEP_NUM_TASKS);
    return processes > 1 ? { variable: 'SLURM_STEP_NUM_TASKS', processes } : undefined;
  }
  if (env.PMIX_RANK) return { variable: 'PMIX_RANK', processes: undefined };
  if (env.RANK && Number(env.WORLD_SIZE) > 1) {
    fail('COMM', `WORLD_SIZE is ${env.WORLD_SIZE}, as torchrun sets it, but halfcore needs mpirun or srun to start it`);
  }
  return undefined;
}

/** Without a way to reach the launcher, MPI quietly makes each process a world of its own. */
export function checkWorldSize({ variable, processes }: Launch, worldSize: number): void {
  if (processes === undefined || processes === worldSize) return;
  const remedy = variable.startsWith('SLURM')
    ? 'give srun an --mpi option that this MPI supports, such as --mpi=pmix'
    : 'use the mpirun of the MPI that the comm module was built with';
  fail('COMM', `${variable} says that there are ${processes} processes, but MPI connected ${worldSize}; ${remedy}`);
}
