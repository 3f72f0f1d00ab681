# The addon: the Node-API boundary, the core and the CPU backend. The CPU's vector kernels are compiled once per
# instruction set, and native/cpu/instruction_set.cc chooses between them at load.
{
  'variables': {
    # Without contraction, a multiply-add is fused only where the source says so, on every instruction set.
    'common_flags': [
      '-std=c++20', '-O2', '-fexceptions', '-fvisibility=hidden', '-fvisibility-inlines-hidden', '-ffp-contract=off',
      '-fno-math-errno', '-fno-trapping-math', '-fno-strict-aliasing', '-ftree-vectorize',
    ],
    # GYP_DEFINES=emulate_avx512=1 lets a CPU with only AVX2 test the AVX-512 kernels, slowly.
    'emulate_avx512%': 0,
    # GCC 12 warns of the undefined vectors inside its own AVX-512 intrinsics.
    'avx512_flags': [
      '-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mavx512bf16', '-mfma', '-mf16c', '-Wno-uninitialized',
    ],
    'avx2_flags': ['-mavx2', '-mfma', '-mf16c'],
    'kernel_sources': [
      '<!@(node scripts/list-sources.js native/cpu/kernels native/cpu/kernels/attention native/cpu/kernels/boxes native/cpu/kernels/conv native/cpu/kernels/elementwise native/cpu/kernels/gemm native/cpu/kernels/norm native/cpu/kernels/sampling native/cpu/kernels/winograd)',
    ],
  },
  'target_defaults': {
    'include_dirs': ['native'],
    'cflags!': ['-O3', '-fno-exceptions', '-fno-omit-frame-pointer'],
    'cflags_cc!': ['-fno-exceptions', '-std=gnu++17', '-std=gnu++20'],
    'cflags_cc': ['<@(common_flags)'],
    'xcode_settings': {
      'CLANG_CXX_LANGUAGE_STANDARD': 'c++20',
      'GCC_ENABLE_CPP_EXCEPTIONS': 'YES',
      'OTHER_CPLUSPLUSFLAGS': ['<@(common_flags)'],
    },
  },
  'targets': [
    {
      'target_name': 'halfcore',
      'sources': ['<!@(node scripts/list-sources.js native/addon)'],
      'include_dirs': ['<!(node -p "require(\'node-addon-api\').include_dir")'],
      'defines': ['NAPI_VERSION=8', 'NAPI_CPP_EXCEPTIONS', 'HALFCORE_BUILD_ID="<!(node scripts/build-id.js)"'],
      'libraries': ['-ldl'],
      'dependencies': ['backend', 'kernels_portable'],
      'conditions': [['target_arch=="x64"', {'dependencies': ['kernels_avx2', 'kernels_avx512']}]],
    },
    {
      'target_name': 'backend',
      'type': 'static_library',
      'sources': ['<!@(node scripts/list-sources.js native/core native/core/families native/replay native/cpu native/cpu/scalar)'],
      'conditions': [['emulate_avx512==1', {'defines': ['HC_EMULATED_AVX512']}]],
    },
    {
      'target_name': 'kernels_portable',
      'type': 'static_library',
      'sources': ['<@(kernel_sources)'],
    },
  ],
  'conditions': [
    ['target_arch=="x64"', {
      'targets': [
        {
          'target_name': 'kernels_avx2',
          'type': 'static_library',
          'sources': ['<@(kernel_sources)'],
          'defines': ['HC_AVX2'],
          'cflags_cc': ['<@(avx2_flags)'],
          'xcode_settings': {'OTHER_CPLUSPLUSFLAGS': ['<@(avx2_flags)']},
        },
        {
          'target_name': 'kernels_avx512',
          'type': 'static_library',
          'sources': ['<@(kernel_sources)'],
          'defines': ['HC_AVX512'],
          'conditions': [[
            'emulate_avx512==1',
            {'include_dirs': ['test/cpu/avx512'], 'cflags_cc': ['<@(avx2_flags)', '-Wno-psabi']},
            {'cflags_cc': ['<@(avx512_flags)']},
          ]],
          'xcode_settings': {'OTHER_CPLUSPLUSFLAGS': ['<@(avx512_flags)']},
        },
      ],
    }],
  ],
}
