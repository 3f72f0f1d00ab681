// The activations that kernels apply to their own results.
import { type FamilyScalars, families } from './families.js';

export type FusedActivation = FamilyScalars<'normForward'>['activation'];
export type ProductActivation = FamilyScalars<'conv'>['activation'];

export const noActivation: ProductActivation = { kind: 'none', slope: 0 };

export const activationKinds: readonly FusedActivation['kind'][] = families.normForward.scalars.activation.kind;
const productKinds: readonly string[] = families.conv.scalars.activation.kind;

/** Whether a convolution or a matmul can apply it. A norm can apply any. */
export function suitsProducts(activation: FusedActivation): activation is ProductActivation {
  return productKinds.includes(activation.kind);
}

/** Whether its slope follows from the sign of its input, so that one bit an element is all that backward needs. */
export function isRectifier(kind: FusedActivation['kind']): boolean {
  return kind === 'relu' || kind === 'leakyRelu';
}
