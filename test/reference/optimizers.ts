interface Options {
  lr: number;
  weightDecay?: number;
  momentum?: number;
  nesterov?: boolean;
  betas?: number[];
  eps?: number;
}

/** Each returns a function that takes one weight through its next step. */
export const optimizers = {
  SGD({ lr, weightDecay = 0, momentum = 0, nesterov = false }: Options) {
    let velocity = 0;
    return (weight: number, gradient: number) => {
      const decayed = gradient + weightDecay * weight;
      velocity = momentum * velocity + decayed;
      return weight - lr * (nesterov ? decayed + momentum * velocity : velocity);
    };
  },

  Adam({ lr, weightDecay = 0, betas: [beta1, beta2] = [0.9, 0.999], eps = 1e-8 }: Options) {
    let [first, second, step] = [0, 0, 0];
    return (weight: number, gradient: number) => {
      const decayed = gradient + weightDecay * weight;
      first = beta1 * first + (1 - beta1) * decayed;
      second = beta2 * second + (1 - beta2) * decayed ** 2;
      step++;
      return weight - (lr * first) / (1 - beta1 ** step) / (Math.sqrt(second / (1 - beta2 ** step)) + eps);
    };
  },

  AdamW({ weightDecay = 0.01, ...options }: Options) {
    const adam = optimizers.Adam(options);
    return (weight: number, gradient: number) => adam(weight * (1 - options.lr * weightDecay), gradient);
  },
};
