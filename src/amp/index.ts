export { type AuditOptions, audit } from './audit.js';
export type { AuditReport, LayerAudit } from './audit-report.js';
export { autocast, keepFloat32 } from './autocast.js';
export { GradScaler, type GradScalerOptions } from './grad-scaler.js';
export type { GradScalerState } from './loss-scale.js';
