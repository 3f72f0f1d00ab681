import { expect, test } from 'vitest';
import { calibratedForms, formOf, formsInBinary } from './forms.js';
import { simulatedModule } from './programs.js';

test('our kernels use only instruction forms that a calibration kernel runs', () => {
  const used = formsInBinary(simulatedModule);
  expect(used.some((form) => form.startsWith('mma.sync'))).toBe(true);
  const calibrated = calibratedForms();
  expect(used.filter((form) => !calibrated.includes(form))).toEqual([]);
});

test('a form leaves out tile width, and keeps what changes the meaning', () => {
  const wgmma = (width: number, transposes: string) =>
    formOf(`wgmma.mma_async.sync.aligned.m64n${width}k16.f32.f16.f16 {%f1, %f2}, %rd1, %rd2, p, 1, 1, ${transposes}`);
  expect(wgmma(64, '0, 1')).toBe(wgmma(256, '0, 1'));
  expect(wgmma(64, '0, 1')).not.toBe(wgmma(64, '1, 0'));
  const copy = (operands: string) => formOf(`cp.async.cg.shared.global [%r1], [%rd1 + 16], ${operands}`);
  expect(copy('16')).not.toBe(copy('16, %r2'));
  expect(formOf('add.s32 %r1, %r2, 1')).toBeUndefined();
});
