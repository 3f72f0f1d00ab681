// Compiled, never run. A line that stops being an error fails the compilation.
import * as hc from 'halfcore';

declare const x: hc.Tensor;
declare const ints: hc.Tensor<'int32'>;
declare const mask: hc.Tensor<'bool'>;
declare const longs: hc.Tensor<'int64'>;
declare const loaded: hc.Tensor<hc.DType>;

// @ts-expect-error a mask is not an image
hc.conv2d(mask, x);
// @ts-expect-error nor is it one for the method
mask.conv2d(x);
// @ts-expect-error nor for a layer
new hc.nn.Conv2d(1, 1, 1).forward(mask);
// @ts-expect-error matmul takes floats
hc.matmul(x, ints);
// @ts-expect-error a loaded tensor must be narrowed first
hc.linear(x, loaded);
// @ts-expect-error int64 has no arithmetic
longs.add(1);
// @ts-expect-error nor as the second operand
hc.mul(x, longs);
// @ts-expect-error indices are integers
x.gather(0, x);
// @ts-expect-error a condition is a mask
hc.where(x, 1, 0);
// @ts-expect-error class ids are integers
hc.nms(x, x, { classes: x });
// @ts-expect-error indices are not floats
x.argmax().softmax(0);
// @ts-expect-error shape ops keep the dtype
hc.batchNorm(mask.reshape([2, 2]), { training: true });
// @ts-expect-error there is no float64
hc.zeros([1], { dtype: 'float64' });
// @ts-expect-error nor such a device
x.to('gpu');
// @ts-expect-error nor such an option
x.sum({ axis: 0 });
// @ts-expect-error nor such an activation
hc.conv2d(x, x, { activation: 'swish' });
// @ts-expect-error nmsPadded needs maxOutput
hc.nmsPadded(x, x, {});
// @ts-expect-error autocast takes a half dtype
hc.amp.autocast('int32', () => x);
// @ts-expect-error split gives one tensor for each size
x.split([1, 2], 0)[2];
// @ts-expect-error a parameter is a float
hc.nn.parameter(ints);
// @ts-expect-error the shape cannot be set
x.shape = [1];
// @ts-expect-error a checkpoint's inputs are its function's arguments
hc.checkpoint((input: hc.Tensor) => input.relu(), mask);
// @ts-expect-error a float is no index
x.index([x]);
// @ts-expect-error a volume has three sides
x.conv3d(x, { stride: [1, 2] });
