// Where things lie in the GPU kit, for both the script that packs it and the one that runs it.

/** Folders of test/ that need a compiler, MPI, qemu or the network, and say nothing about a GPU. */
export const FOLDERS_LEFT_OUT = [
  'simulator',
  'cuda',
  'cpu',
  'dist',
  'pytorch',
  'types',
  'package',
  'install',
  'docs',
  'kit',
  'vision',
];

export const NCCL_CHECK = 'out/halfcore_nccl_check';

/** The CMake build folder of the module that holds only sm_75's code. */
export const TURING_BUILD = 'out/sm_75';

export const IMAGES = 'data/fashion-mnist';
