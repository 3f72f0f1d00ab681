import { context } from '../context.js';
import { arranged, isAligned, transferred } from '../core/arrange.js';
import { type FloatType, sizeOf } from '../core/dtype.js';
import { filled, mapInto } from '../core/map.js';
import { type AnyTensor, type Tensor, untrackedView } from '../core/tensor.js';

/** Where the graph ends: a tensor that the user made, and its accumulated gradient. */
export class Leaf {
  readonly isLeaf = true;
  /** For messages: the name that a module last gave the tensor. */
  name: string | undefined;
  /** How often the gradient has been cleared, and added to. A scaler tells from these whether it is the one that it unscaled. */
  clears = 0;
  additions = 0;
  #requiresGrad = false;
  #gradient: Tensor | undefined;

  constructor(readonly tensor: Tensor) {
    if (context.recorder !== undefined) context.recorder.leaves.adopt(this);
    else if (!tensor.isDisposed) tensor.storage.generation++;
  }

  get requiresGrad(): boolean {
    context.recorder?.leaves.note(this, 'flag');
    return this.#requiresGrad;
  }

  set requiresGrad(value: boolean) {
    context.recorder?.leaves.note(this, 'flag');
    this.#requiresGrad = value;
  }

  /** A parameter's gradient is float32 whatever its dtype. */
  get isParameter(): boolean {
    return this.tensor.role === 'parameter';
  }

  get gradientDtype(): FloatType {
    return this.isParameter ? 'float32' : this.tensor.dtype;
  }

  /** Dense, aligned and in the tensor's order, so that an optimizer can walk the two side by side. */
  get gradient(): Tensor | undefined {
    context.recorder?.leaves.note(this, 'read');
    return this.#gradient?.isDisposed ? undefined : this.#gradient;
  }

  /** Takes `gradient`'s memory if nothing else shows it, and copies it otherwise. */
  replaceGradient(gradient: Tensor | undefined, mayTake = false): void {
    context.recorder?.leaves.note(this, 'replace');
    if (gradient === undefined) this.install(undefined);
    else if (mayTake && this.#canTake(gradient)) this.install(untrackedView(gradient, this.tensor.layout.compacted()));
    else this.install(this.#copyOf(gradient).hold());
    if (gradient === undefined) this.clears++;
  }

  /** Takes over one hold of a tensor that is already as `gradient` says. */
  install(gradient: Tensor | undefined): void {
    const previous = this.#gradient;
    this.#gradient = gradient;
    previous?.release();
  }

  accumulate(gradient: Tensor): void {
    const total = this.gradient;
    this.additions++;
    if (total === undefined) {
      this.replaceGradient(gradient, true);
      return;
    }
    mapInto(total, 'add', [total, transferred(gradient, total.device)]);
  }

  /** Brings the gradient into line after the tensor's device, dtype or role has changed. */
  conformGradient(): void {
    this.stageGradientFor(this.tensor)();
  }

  /** Makes the gradient that goes with `next`, and returns the function that installs it once the tensor is rebound to that. */
  stageGradientFor(next: AnyTensor): () => void {
    const { gradient } = this;
    const dtype = this.isParameter ? 'float32' : (next.dtype as FloatType);
    const conforming = gradient && arranged(transferred(gradient, next.device), dtype, next.layout.order);
    return () => {
      if (conforming !== gradient) this.replaceGradient(conforming, true);
    };
  }

  /** Called when the tensor is disposed. */
  release(): void {
    this.replaceGradient(undefined);
  }

  #canTake(gradient: Tensor): boolean {
    const { storage } = gradient;
    const fits = gradient.dtype === this.gradientDtype && gradient.device === this.tensor.device;
    const isWhole = storage.references === 1 && storage.bytes === gradient.numel * sizeOf(gradient.dtype);
    return fits && isWhole && isAligned(gradient) && gradient.layout.isDenseIn(this.tensor.layout.order);
  }

  #copyOf(gradient: Tensor): Tensor {
    const { layout, device } = this.tensor;
    return filled(layout.compacted(), this.gradientDtype, device, transferred(gradient, device));
  }
}

/** The tensor's leaf, made if need be. The tensor must not be an op's recorded result. */
export function leafOf(tensor: Tensor): Leaf {
  tensor.history ??= new Leaf(tensor);
  return tensor.history as Leaf;
}
