// Steps of a GPU's size run on a card, or on a simulator that takes their launches and runs no kernel.
import * as hc from 'halfcore';
import { describeDevice } from '#diagnostics';
import { InputError } from '../examples/common/errors.js';

export const SIMULATED_H100 = 'HALFCORE_SIM=sm_90 HALFCORE_SIM_SMS=132 HALFCORE_SIM_LAUNCH_ONLY=1';

/** A simulator that runs no kernel reads back zeros, which a loss scaler takes for an overflow. */
function ignoreOverflowWarnings(): void {
  process.removeAllListeners('warning').on('warning', ({ message }) => {
    if (!message.startsWith('GradScaler')) console.warn(message);
  });
}

export function requireFastGpu(): { name: string; simulated: boolean } {
  const device = hc.defaultDevice();
  const { name, simulated } = describeDevice(device);
  if (device === 'cpu' || (simulated && process.env.HALFCORE_SIM_LAUNCH_ONLY !== '1')) {
    throw new InputError(`These steps need a GPU, or a simulator that runs no kernel: ${SIMULATED_H100}`);
  }
  if (simulated) ignoreOverflowWarnings();
  return { name, simulated };
}
