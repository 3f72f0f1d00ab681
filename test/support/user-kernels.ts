// A kernel as a user would write it: out = x * factor + offset.
export const AFFINE_PTX = `.version 7.0
.target sm_75
.address_size 64
// .entry decoy()
.visible .entry affine(.param .u64 x, .param .u64 out, .param .u32 count, .param .f32 factor, .param .f32 offset)
{
  .reg .pred %p;
  .reg .b32 %r<6>;
  .reg .b64 %rd<3>;
  .reg .f32 %f<3>;
  // The threads of a block count along y, and the blocks along z.
  mov.u32 %r0, %ctaid.z;
  mov.u32 %r1, %ntid.y;
  mov.u32 %r2, %tid.y;
  mad.lo.u32 %r3, %r0, %r1, %r2;
  ld.param.u32 %r4, [count];
  setp.ge.u32 %p, %r3, %r4;
  @%p ret;
  mul.wide.u32 %rd2, %r3, 4;
  ld.param.u64 %rd0, [x];
  ld.param.u64 %rd1, [out];
  add.u64 %rd0, %rd0, %rd2;
  add.u64 %rd1, %rd1, %rd2;
  ld.global.f32 %f0, [%rd0];
  ld.param.f32 %f1, [factor];
  ld.param.f32 %f2, [offset];
  fma.rn.f32 %f0, %f0, %f1, %f2;
  st.global.f32 [%rd1], %f0;
  ret;
}
`;

export const AFFINE = {
  name: 'affine',
  cuda: { ptx: AFFINE_PTX },
  cpu({ inputs: [x], outputs: [out], ints: [count], floats: [factor, offset] }) {
    for (let index = 0; index < count; index++) out[index] = x[index] * factor + offset;
  },
};

export const affineOptions = (x, factor: number, offset: number, count = x.numel) => ({
  outputs: [{ shape: x.shape, dtype: 'float32' }],
  ints: [count],
  floats: [factor, offset],
  grid: [1, 1, Math.ceil(count / 4)],
  block: [1, 4],
});
