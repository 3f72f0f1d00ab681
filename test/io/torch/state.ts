// The files here were written by PyTorch 2.14, from `training_state` in test/pytorch/files.py.
export const TORCH_FILES = ['zip.pth', 'zip-protocol-5.pth', 'legacy.pth'].map(
  (name) => new URL(name, import.meta.url),
);

export const contentsOf = (tensors) =>
  Object.entries(tensors).map(([name, x]) => [name, x.dtype, [...x.shape], [...x.data()]]);

export const TRAINING_STATE = [
  ['model.weight', 'float16', [1, 2], [0.5, -2]],
  ['model.bias', 'float16', [1], [3]],
  ['views.0', 'float32', [2, 3], [13, 17, 21, 15, 19, 23]],
  ['views.1', 'float32', [], [23]],
  ['views.2', 'float32', [2, 4], [0, 1, 2, 3, 0, 1, 2, 3]],
  ['views.3', 'float32', [2, 0, 4], []],
  ['parameter', 'bfloat16', [1], [1.5]],
  ['optimizer.state.0.step', 'int64', [], [2n ** 40n]],
  ['größe', 'bool', [2], [1, 0]],
];
