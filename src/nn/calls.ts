// Stands between a call of a module's `forward` and the method, so that plain calls reach hooks, scopes and profiles.
import { context, within } from '../context.js';
import { FieldWatch } from '../core/field-watch.js';
import type { StateWatch } from '../core/host-state.js';
import { type CallWatcher, noteNewModule } from '../core/owners.js';
import { noteOwner } from '../core/scope.js';

/** Reaches the method through `proceed`. */
export type ForwardWrapper = (inputs: unknown[], proceed: (inputs: unknown[]) => unknown) => unknown;
type Forward = (this: object, ...inputs: unknown[]) => unknown;

/** Runs `body` as part of a call of `module`. */
export function asCallOf<T>(module: object, body: () => T): T {
  noteOwner(module);
  return within({ moduleCall: { module, caller: context.moduleCall } }, body);
}

export class ForwardInterceptor implements CallWatcher {
  readonly #module: object;
  /** Replaced on each change. */
  #wrappers: readonly ForwardWrapper[] = [];
  #dispatcher: Forward | undefined;
  #hasOwnForward = false;

  constructor(module: object) {
    this.#module = module;
    this.install();
    noteNewModule(module, this);
  }

  /** Whether something needs `forward` itself to be called, so that no fused kernel may stand in for it. */
  get isWatched(): boolean {
    this.noteUse();
    return (
      this.#wrappers.length > 0 || this.#hasOwnForward || Reflect.get(this.#module, 'forward') !== this.#dispatcher
    );
  }

  /** A later wrapper goes outside the earlier ones. Returns a function that removes it. */
  wrap(wrapper: ForwardWrapper): () => void {
    this.install();
    this.noteUse();
    this.#wrappers = [...this.#wrappers, wrapper];
    return () => {
      const position = this.#wrappers.indexOf(wrapper);
      if (position >= 0) this.#wrappers = this.#wrappers.toSpliced(position, 1);
    };
  }

  /** Ties a recording that is under way to the module's fields and hooks. */
  noteUse(): void {
    context.recorder?.watch(this, () => this.#watch());
  }

  #watch(): StateWatch {
    const module = this.#module as { forward?: unknown };
    const [fields, wrappers, { forward }] = [new FieldWatch(module), this.#wrappers, module];
    const hasSameWrappers = (): boolean =>
      this.#wrappers === wrappers ||
      (this.#wrappers.length === wrappers.length && wrappers.every((each, index) => each === this.#wrappers[index]));
    return {
      check: () => (module.forward === forward && hasSameWrappers() ? fields.check() : 'differs'),
      close: () => fields.close(),
    };
  }

  /** Shadows `forward` on the instance. A field of that name replaces the shadow, and is shadowed by the next call. */
  install(): void {
    const module = this.#module;
    const current: unknown = Reflect.get(module, 'forward');
    if (typeof current !== 'function' || current === this.#dispatcher || Object.isSealed(module)) return;
    const own = Object.hasOwn(module, 'forward') ? (current as Forward) : undefined;
    this.#hasOwnForward = own !== undefined;
    this.#dispatcher = (...inputs) => {
      this.noteUse();
      const method = own ?? (Object.getPrototypeOf(module).forward as Forward);
      let proceed = (given: unknown[]): unknown => method.apply(module, given);
      for (const wrapper of this.#wrappers) {
        const inner = proceed;
        proceed = (given) => wrapper(given, inner);
      }
      return asCallOf(module, () => proceed(inputs));
    };
    Object.defineProperty(module, 'forward', {
      value: this.#dispatcher,
      configurable: true,
      writable: true,
      enumerable: false,
    });
  }
}
