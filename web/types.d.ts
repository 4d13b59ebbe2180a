// What the pages use of docs/openapi.yaml and of dygraphs. Optional fields are absent from a summary.

type Figure = number | null;
type Range2 = [number, number];

interface Trend {
  verdict: string;
  rate_per_s?: Figure;
  per_step?: Figure;
  eta_s?: Figure;
}

interface Resource extends Trend {
  kind: string;
  device: string | null;
  source?: string;
  unit: string;
  used: Figure;
  peak: Figure;
  limit: Figure;
  ceiling: Figure;
  eta_low_s?: Figure;
  eta_high_s?: Figure;
  eta_steps?: Figure;
  plateau?: Figure;
  step_slowdown?: Figure;
  summary?: string;
  unavailable?: string | null;
}

interface Place {
  file: string;
  line: number;
}

interface NativeFrame {
  function: string;
  file: string | null;
  line: number;
}

interface Outcome {
  kind: string;
  at_unix_s: number;
  headline: string;
  detail?: string | null;
  advice?: string | null;
  locations?: Place[];
}

interface Site {
  kind: string;
  bytes: number;
  locations: Place[];
  library: string | null;
  holder: string | null;
  processes: Figure;
  function?: string | null;
  native_frames?: NativeFrame[];
}

interface Breakdown {
  taken_unix_s: number;
  total_bytes: number;
  unattributed_bytes: number;
  before_attach_bytes?: Figure;
  sites: Site[];
}

interface SiteHistory {
  sites: Site[];
  rows: Figure[][];
}

interface Cause {
  kind: string;
  summary: string;
  advice: string;
  native_frames?: NativeFrame[];
  locations: Place[];
  is_past?: boolean;
  taken_unix_s?: Figure;
  sources?: { first_line: number; lines: string[] }[];
}

interface JobEvent {
  number: number;
  at_unix_s: number;
  kind: string;
  message: string;
  evidence?: string;
  dry_run?: boolean;
  resource?: string;
  device?: string | null;
}

interface Alert {
  id: string;
  job_id: string | null;
  job_name: string | null;
  kind: string;
  level: string;
  resource: string;
  device: string | null;
  state: string;
  muted: boolean;
  rate_per_s: Figure;
  per_step: Figure;
  eta_s: Figure;
  raised_unix_s: number;
  message?: string;
}

interface Muting {
  toggle(alert: Alert): void;
  isBusy(alert: Alert): boolean;
}

interface JobBase extends Trend {
  id: string;
  parent_id: string | null;
  name: string;
  user: string | null;
  state: string;
  labels?: Record<string, string>;
  mem_bytes: Figure;
  peak_bytes: Figure;
  limit_bytes: Figure;
  started_unix_s: number;
  finished_unix_s: Figure;
  ended_by: string | null;
  outcome: Outcome | null;
  exit_code?: Figure;
  exit_signal?: Figure;
}

/** A job in the overview. */
interface Brief extends JobBase {
  mine: boolean;
  at_limit?: boolean;
  dry_run?: boolean;
  resource?: string;
  device?: string | null;
  gpus: Record<string, Figure>;
  location?: string | null;
  spark: number[];
}

interface Job extends JobBase {
  has_python?: boolean;
  is_native?: boolean;
  no_recorder?: string;
  owner_uid: number;
  processes: number;
  summary: string;
  evidence: string;
  step: Figure;
  elapsed_s: number;
  resources: Resource[];
  cause: Cause | null;
  top_at_peak?: Breakdown | null;
  top_at_end?: Breakdown | null;
  source_lines?: Record<string, string> | null;
  mode?: string;
  pid?: number;
  cgroup?: string | null;
  rule?: string | null;
  command?: string[];
  held_s?: number;
  gpu_unavailable?: string | null;
  gpu_unreleased_bytes?: Figure;
  restarts?: number;
  checkpoints?: number;
  survivors?: number;
  probe_offered?: boolean;
  probes?: number;
  probe_asked?: boolean;
  probe_notes?: string[];
  settings?: { gpu_limit?: string | Figure };
  options?: {
    on_leak: string;
    on_limit: string;
    grace_s: number;
    checkpoint_signal: string | null;
    checkpoint_command: boolean;
    checkpoint_lead_s: number;
    hard_limit: boolean;
    dry_run: boolean;
  };
  scope?: { unit?: string | null; absence?: string | null } | null;
  brakes?: { method: string; no_throttle_reason: string | null; tracking: string };
  events?: JobEvent[];
  alerts?: Alert[];
  members?: { pid: number; name: string; rank?: Figure; mem_bytes: Figure; gpu_bytes: Figure }[];
  ranks?: { rank: number; pid: number; mem_bytes: Figure; gpu_bytes: Figure; growth_bytes: Figure }[];
  leaking_rank?: Figure;
}

interface Gpu {
  device: string;
  model: string | null;
  total_bytes: Figure;
  free_bytes: Figure;
  utilisation_ratio: Figure;
  unavailable: string | null;
  processes_unavailable: string | null;
}

interface Machine {
  host: string;
  version: string;
  private: boolean;
  dry_run: boolean;
  now_unix_s: number;
  memory: Record<"total_bytes" | "available_bytes" | "reserve_bytes" | "swap_used_bytes" | "swap_free_bytes", Figure>;
  gpus: Gpu[];
  gpus_unavailable?: string | null;
  history_unavailable?: string | null;
  config_error?: string | null;
}

interface Overview {
  machine: Machine;
  caller: { uid: number; user: string | null } | null;
  jobs: Brief[];
  alerts: Alert[];
  finished_omitted: number;
}

interface JobReport {
  files: Record<string, string>;
  job: Job;
  sites: SiteHistory | null;
  series: string;
  host: string;
  made_unix_s: number;
}

/** Samples by column. Sizes are in bytes whatever the column's name, and NaN is unknown. */
type Series = Map<string, number[]>;

interface Line {
  name: string;
  values: number[];
  /** The name of a custom property. */
  colour: string;
  pattern?: "dashed" | "dotted";
  /** Only in the legend. */
  unseen?: boolean;
}

interface Plot {
  key: string;
  title: string;
  unit: string;
  lines: Line[];
  wide: boolean;
  unfilled?: boolean;
  /** Whose limit and forecast are drawn. */
  resource?: Resource;
  note?: string | null;
}

interface Mark {
  x: number;
  label: string;
  tone: string;
  text: string;
}

interface Outlook {
  /** The limit or the ceiling. */
  line: { value: number; label: string } | null;
  plateau: Figure;
  forecast: { x: number; y: number; to: number; likely: number; early: number; late: number; label: string } | null;
}

interface Tick {
  v: number;
  label: string;
}

/** All that one chart draws. */
interface Scene {
  plot: Plot;
  rows: Figure[][];
  range: Range2;
  top: number;
  outlook: Outlook;
  marks: Mark[];
  ticks: (from: number, to: number, pixels: number) => Tick[];
}

interface VNode {
  tag: string;
  props: Record<string, any>;
  children: Child[];
}
type Child = VNode | string | number | false | null | undefined | Child[];

declare class Dygraph {
  static PLUGINS: unknown[];
  static Plugins: Record<string, unknown>;
  constructor(element: HTMLElement, rows: Figure[][], options: object);

  updateOptions(options: object): void;
  destroy(): void;
  getArea(): { x: number; y: number; w: number; h: number };
  toDomXCoord(x: number): number;
  toDomYCoord(y: number): number;
  toDataXCoord(x: number): number;
}
