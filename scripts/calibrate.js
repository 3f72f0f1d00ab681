// Runs kernels that others wrote, and that are right on real cards, on the simulator against exact answers. Then checks
// that the instruction forms they ran are those listed in forms.txt; with --update, it rewrites that list.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { calibratedForms, FORMS_FILE, formsOf } from '../test/simulator/forms.js';
import { collectLog } from '../test/simulator/log.js';
import { buildProgram, casesOf, PROFILES, root, runProgram } from '../test/simulator/programs.js';
import { buildCuda, installPackages } from './targets.js';

const PACKAGES = ['nvidia-cutlass==4.2.0.0', 'triton==3.5.1'];
const SEEDS = ['1', '2', '3'];

const folder = join(root, '.cache/calibrate');
const packages = join(folder, 'packages');
const python = process.env.PYTHON ?? 'python3';
const cutlass = [`-I${join(packages, 'cutlass_library/source/include')}`, '-DNDEBUG', '-w'];

/** @type {{ source: string, architectures: string[], flags?: string[], profiles: string[], cases?: string[] }[]} */
const SUITES = [
  { source: 'cutlass_mma.cu', architectures: ['75'], flags: [...cutlass, '-DARCHITECTURE=75'], profiles: ['sm_75'] },
  {
    source: 'cutlass_mma.cu',
    architectures: ['80'],
    flags: [...cutlass, '-DARCHITECTURE=80'],
    profiles: ['sm_80', 'sm_86', 'sm_120'],
  },
  { source: 'cutlass_hopper.cu', architectures: ['90a'], flags: cutlass, profiles: ['sm_90'] },
  { source: 'triton.cu', architectures: ['80'], profiles: ['sm_80'], cases: ['matmul'] },
  { source: 'triton.cu', architectures: ['80'], profiles: ['sm_90'] },
  { source: 'cub.cu', architectures: ['75', '80', '90a'], profiles: PROFILES },
];

function installKernelSources() {
  const stamp = join(packages, 'installed.txt');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === PACKAGES.join('\n')) return;
  console.log(`Installing ${PACKAGES.join(' and ')} into ${packages}`);
  rmSync(packages, { recursive: true, force: true });
  const options = ['--quiet', '--no-deps', '--no-compile', '--target', packages];
  execFileSync(python, ['-m', 'pip', 'install', ...options, ...PACKAGES], { stdio: 'inherit' });
  writeFileSync(stamp, PACKAGES.join('\n'));
}

function compileTritonKernels() {
  execFileSync(python, ['-B', join(root, 'test/simulator/calibration/triton_kernels.py'), folder], {
    stdio: 'inherit',
    env: { ...process.env, PYTHONPATH: packages, TRITON_HOME: folder },
  });
}

/**
 * @param {string} program
 * @param {string} name
 * @param {string} profile
 * @returns {string[]} the instructions that ran; none if the case failed
 */
function runCase(program, name, profile) {
  let failure = '';
  const log = collectLog((settings) => {
    for (const seed of SEEDS) {
      const logged = {
        ...settings,
        HALFCORE_SIM_LOG_INSTRUCTIONS: '1',
        HALFCORE_SIM_ALL_RACES: seed === SEEDS[0] ? '1' : '0',
        HALFCORE_SIM_SEED: seed,
      };
      const { status, stdout, stderr } = runProgram(program, [name], profile, logged);
      if (status !== 0) failure ||= `seed ${seed}: ${stdout}${stderr}`;
    }
  });
  console.log(`  ${failure ? 'FAILED' : 'passed'}  ${profile}  ${name}  ${failure}`.trimEnd());
  if (failure) process.exitCode = 1;
  return failure ? [] : log.instructions.map(({ text }) => text);
}

/** @param {string[]} forms */
function checkForms(forms) {
  if (process.argv.includes('--update') && !process.exitCode) writeFileSync(FORMS_FILE, `${forms.join('\n')}\n`);
  const listed = calibratedForms();
  const differences = [
    ...listed.filter((form) => !forms.includes(form)).map((form) => `listed, but did not run: ${form}`),
    ...forms.filter((form) => !listed.includes(form)).map((form) => `ran, but is not listed: ${form}`),
  ];
  console.log(differences.join('\n') || `All ${forms.length} listed instruction forms ran.`);
  if (differences.length > 0) process.exitCode = 1;
}

installPackages();
if (!buildCuda('halfcore_simulator')) process.exit(1);
mkdirSync(folder, { recursive: true });
process.chdir(folder); // where triton.cu looks for Triton's PTX
installKernelSources();
compileTritonKernels();
const instructions = [];
for (const { source, architectures, flags, profiles, cases } of SUITES) {
  console.log(`${source} (compiled once, which can take minutes)`);
  const program = await buildProgram(`calibration/${source}`, architectures, flags);
  for (const profile of profiles) {
    for (const name of cases ?? casesOf(program)) instructions.push(runCase(program, name, profile));
  }
}
checkForms(formsOf(instructions.flat()));
