// What the pages read of the API's answers. docs/api.md describes them.

type Child = Node | string | number | false | null | undefined | Child[];

interface StackRef {
  account: string;
  stack: string;
}

interface Summary extends StackRef {
  phase: "idle" | "due" | "queued" | "running" | "parked";
  generation?: number;
  health?: string;
  last_run?: string;
  last_check?: string;
  status?: string;
  reason?: string;
  message?: string;
  run_id?: string;
  has_more?: boolean;
  plans?: string[];
  held?: HeldPlan[];
  paused?: boolean;
  frozen?: boolean;
  attention?: boolean;
}

interface HeldPlan {
  plan_id: string;
  change_id?: string;
  summary: string;
}

type Allowed = Record<string, { allowed: boolean; why: string | null }>;

interface ControlState {
  isPaused: boolean;
  hasWork: boolean;
  hasFailed: boolean;
}

interface Outage {
  of: string;
  message: string;
}

interface Account {
  name: string;
  id: string;
  region: string;
  labels?: Record<string, string>;
}

interface Pause {
  scope: string;
  actor: string;
  reason?: string | null;
  since: string;
}

interface Rollout {
  rollout_id: string;
  event_id: string;
  actor: string;
  state: string;
  cause?: string;
  until?: string;
  wave: number;
  waves: StackRef[][];
}

interface FleetInfo {
  accounts: Account[];
  pauses: Pause[];
  rollouts: Rollout[];
  warnings: string[];
  outages: Outage[];
}

interface Me {
  name: string;
  via: "open" | "token" | "oidc" | "proxy";
  grants: { role: string; accounts: string[] }[];
  four_eyes: boolean;
  version: string;
}

interface Change {
  address: string;
  action: string;
}

interface MarkedLine {
  mark: "same" | "removed" | "added" | "gap";
  text: string;
}

interface AttributeChange {
  name: string;
  before?: string;
  after?: string;
  lines?: MarkedLine[];
}

interface ChangeDetail extends Change {
  moved_from?: string;
  reason?: string;
  remark?: string;
  held_because?: string;
  attributes?: AttributeChange[];
}

interface PlanDetails {
  notes?: string[];
  changes: ChangeDetail[];
  omitted: number;
}

interface RunReport {
  run_id: string;
  resources: Change[];
  held: Change[];
  state_changes?: (Change & { held: boolean })[];
  outputs: Record<string, unknown>;
  duration_ms: number;
  timings: Record<string, number>;
  attempts: number;
  unconfirmed?: Change[];
  details?: PlanDetails;
}

interface RunEnd extends StackRef {
  outcome: string;
  message: string;
  ended: string;
  after_lost_run?: string;
}

interface Health {
  status: string;
  since: string | null;
  failures: { resources: string[]; run_id: string; message: string }[];
  drift: (Change & { undeclared_in?: string })[];
}

interface Graph {
  nodes: Summary[];
  edges: { from: string; to: string }[];
}

interface StackDetail extends StackRef {
  generation: number;
  note: string | null;
  health: Health;
  last_run: (RunEnd & { run_id: string }) | null;
  result: (RunReport & { message: string }) | null;
  expiring: { resource: string; what: string; at: string }[];
  last_check: { at: string; run_id: string; status: string } | null;
  next_check: string | null;
  graph: Graph;
}

interface Desired {
  key: string;
  kind: string;
  name: string;
  revision?: number | null;
  stored?: string | null;
  sent_by: string[];
  resource: unknown;
  pending: boolean;
  stopped: string | null;
}

interface PlanTransition {
  state: string;
  at: string;
  actor: string;
  reason: string | null;
  run_id?: string;
  event_id?: string;
  replaced_by?: string;
}

interface Plan extends StackRef {
  plan_id: string;
  state: string;
  expires?: string | null;
  requested_by?: string[];
  sent_by?: string[];
  resources: Change[];
  diff?: string | null;
  details?: PlanDetails | null;
  change_id?: string | null;
  approval?: PlanTransition | null;
  end?: PlanTransition | null;
}

interface AuditEntry {
  at: string;
  actor: string;
  action: string;
  scopes: string[];
  resources?: string[];
  more_resources?: number;
  change_id?: string;
  plan_id?: string;
  run_id?: string;
  status?: string;
  outcome?: string;
  detail?: string;
}

interface FleetWorker {
  id: string;
  host: string;
  version: string;
  concurrency: number;
  started: string;
  draining: boolean;
}

interface Lease extends StackRef {
  dry_run: boolean;
  run_id: string;
  worker?: string | null;
  since?: string | null;
  expires: string;
}

interface Sample {
  at: string;
  backlog: number;
  backlog_age_ms: number;
  running: number;
  events: number | null;
  results: number;
  latency_p50_ms: number | null;
  latency_p95_ms: number | null;
}

interface Paged<T> {
  items: T[];
  next: string | null;
}

interface Hit extends StackRef {
  kind: string;
  name: string;
  address: string | null;
  matched: string;
  record?: string;
  set?: string | null;
  changed_by: string | null;
  changed_at: string | null;
  change_id: string | null;
}

interface StackState extends StackRef {
  state: string;
  message: string | null;
  plan_id: string | null;
}

interface VersionDetail {
  change_id: string;
  at: string;
  actor: string;
  action: string;
  revision: number | null;
  undoes: string | null;
  reason: string | null;
  decisions: { state: string; actor: string; reason: string | null }[];
  lines: MarkedLine[];
}

interface ResourceDetail {
  set?: string | null;
  active: { spec: { records?: unknown[]; access?: unknown[] } } | null;
  pending: { lines: MarkedLine[] } | null;
  stacks: StackState[];
  versions: VersionDetail[];
}

interface UndoPreview {
  change_id: string;
  actor: string;
  resources: { kind: string; name: string; account?: string; action: string; lines: MarkedLine[] }[];
  at: string;
  total: number;
  stacks: number;
  warnings: string[];
  refusal: string | null;
}

interface ChangeInStack extends StackRef {
  wave: number | null;
  status: string | null;
  message: string | null;
}

interface PlanGroup {
  group_id: string;
  accounts: string[];
  message: string;
  diff: string;
  details: PlanDetails | null;
  plans: (StackRef & { plan_id: string | null; state: string | null })[];
}

interface ChangeSummary {
  event_id: string;
  stacks: ChangeInStack[];
  groups: PlanGroup[];
  rollout: Rollout | null;
}
