import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { buildProducts } from '../../scripts/build-products.js';

const FOUR_FAMILIES = /^(gemm\/|hopper\/|conv\/|norm\/|boxes\.cu)/;
const hasCuobjdump = spawnSync('cuobjdump', ['--version']).status === 0;

describe('the compiled kernels', () => {
  let products: ReturnType<typeof buildProducts>;
  const heavy = () => products.filter(({ source }) => FOUR_FAMILIES.test(source));
  const product = (name: string) => products.find(({ source }) => source === name);
  const functionsOf = (source: string, architecture: string): string[] => {
    const args = ['-sass', '-arch', `sm_${architecture}`, product(source).object];
    return execFileSync('cuobjdump', args, { encoding: 'latin1', maxBuffer: 2 ** 28 })
      .split('Function : ')
      .slice(1);
  };
  beforeAll(() => {
    products = buildProducts();
  });

  test('cover the four architectures, and Hopper files only sm_90a', () => {
    for (const { source, kernels } of products) {
      const architectures = new Set(kernels.map(({ architecture }) => architecture));
      expect([...architectures].sort(), source).toEqual(
        source.startsWith('hopper/') ? ['90a'] : ['120', '75', '80', '90a'],
      );
    }
  });

  test('never spill, and have no stack frame in the four families', () => {
    expect(products.flatMap(({ kernels }) => kernels.filter(({ spillBytes }) => spillBytes > 0))).toEqual([]);
    expect(heavy().flatMap(({ kernels }) => kernels.filter(({ stackBytes }) => stackBytes > 0))).toEqual([]);
  });

  // setmaxnreg hands out what the block was launched with: 56 + 2 * 224 for its three warpgroups.
  test('start each Hopper product with the registers that its warpgroups share out', () => {
    const hopper = products.flatMap(({ kernels }) => kernels.filter(({ symbol }) => symbol.includes('gemmWgmma')));
    expect(hopper.map(({ registers }) => registers)).toEqual(Array(40).fill(168));
  });

  test('draw no note of lost performance from ptxas', () => {
    const notes = products.flatMap(({ log }) =>
      log.split('\n').filter((line) => /Performance Loss|is injected|warning/i.test(line)),
    );
    expect(notes).toEqual([]);
  });

  test('have no 64-bit division and no float64 anywhere in the four families', () => {
    const slow = ({ object }) => new Set(readFileSync(object, 'latin1').match(/\b(div|rem)\.[su]64|\.f64\b/g));
    // The search finds both where they are known to be.
    expect(slow(product('indexing.cu'))).toContain('div.s64');
    expect(slow(product('update.cu'))).toContain('.f64');
    for (const file of heavy()) expect([...slow(file)], file.source).toEqual([]);
  });

  // CI has cuobjdump, so there its absence fails.
  test
    .runIf(hasCuobjdump || process.env.CI)
    .each([
      ['hopper/wgmma_float16.cu', '90a', /HGMMA\.64x\d+x16\.F32 /],
      ['hopper/wgmma_bfloat16.cu', '90a', /HGMMA\.64x\d+x16\.F32\.BF16 /],
      ['gemm/mma_float16.cu', '80', /HMMA\.16816\.F32 /],
      ['gemm/mma_bfloat16.cu', '80', /HMMA\.16816\.F32\.BF16 /],
      ['gemm/mma_float16.cu', '120', /HMMA\.16816\.F32 /],
      ['gemm/mma_bfloat16.cu', '120', /HMMA\.16816\.F32\.BF16 /],
      ['gemm/mma_float16.cu', '75', /HMMA\.1688\.F32 /],
      ...['attention/forward.cu', 'attention/backward.cu'].flatMap((source) => [
        [source, '75', /HMMA\.1688\.F32 /, /MmaEngineILNS_5DTypeE0E/],
        ...['80', '90a', '120'].map((architecture) => [source, architecture, /HMMA\.16816\.F32/, /MmaEngine/]),
      ]),
    ])('of %s use tensor cores on sm_%s (needs cuobjdump)', (source, architecture, instruction, chosen = /./) => {
    const { kernels } = product(source);
    const functions = functionsOf(source, architecture);
    expect(functions).toHaveLength(kernels.filter((kernel) => kernel.architecture === architecture).length);
    const expected = functions.filter((code) => chosen.test(code.split('\n')[0]));
    expect(expected).not.toEqual([]);
    expect(expected.filter((code) => !instruction.test(code)).map((code) => code.split('\n')[0])).toEqual([]);
  });

  test.runIf(hasCuobjdump || process.env.CI)(
    "store Turing's next tile only after a step's multiplies (needs cuobjdump)",
    () => {
      const functions = functionsOf('gemm/mma_float16.cu', '75');
      expect(functions).not.toEqual([]);
      for (const code of functions)
        expect(code.slice(code.indexOf('HMMA'), code.lastIndexOf('HMMA'))).not.toContain('STS');
    },
  );

  test.runIf(hasCuobjdump || process.env.CI)("prefetch Hopper's tensor maps (needs cuobjdump)", () => {
    const functions = functionsOf('hopper/wgmma_float16.cu', '90a');
    expect(functions).not.toEqual([]);
    for (const code of functions) expect(code.includes('UTMACCTL.PF'), code.split('\n')[0]).toBe(true);
  });
});
