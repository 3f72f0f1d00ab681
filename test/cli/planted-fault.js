// Loaded with --import: makes one kernel family do nothing, so that its outputs keep their poison.
import { addon } from '../../dist/native/binding.js';

addon[process.env.PLANTED_FAMILY] = () => {};
