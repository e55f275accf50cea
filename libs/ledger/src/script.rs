//! The Lua scripts. Each takes one JSON argument, which the prelude decodes as `args`.

use std::sync::LazyLock;

use redis::Script;

use crate::keys::PREFIX;

const PRELUDE: &str = include_str!("lua/prelude.lua");
const ACCOUNTS: &str = include_str!("lua/shared/accounts.lua");
const CHECKS: &str = include_str!("lua/shared/checks.lua");
const DESIRED: &str = include_str!("lua/shared/desired.lua");
const DURABLE: &str = include_str!("lua/shared/durable.lua");
const ENDS: &str = include_str!("lua/shared/ends.lua");
const GROUPS: &str = include_str!("lua/shared/groups.lua");
const PLANS: &str = include_str!("lua/shared/plans.lua");
const ROLLOUTS: &str = include_str!("lua/shared/rollouts.lua");
const STOPS: &str = include_str!("lua/shared/stops.lua");
const RESULTS: &str = include_str!("lua/shared/results.lua");

macro_rules! scripts {
    ($flags:expr; $($name:ident = $file:literal $(+ $shared:ident)*;)+) => {$(
        pub(crate) static $name: LazyLock<Script> =
            LazyLock::new(|| assemble($flags, &[PRELUDE, $($shared,)* include_str!($file)]));
    )+};
}

scripts! {
    "";
    ACKNOWLEDGE = "lua/acknowledge.lua" + RESULTS;
    ADD_TO_HISTORY = "lua/add_to_history.lua";
    ADMIT = "lua/admit.lua" + RESULTS + STOPS + DESIRED + DURABLE + ROLLOUTS;
    ADD_VERSIONS = "lua/add_versions.lua";
    CLAIM = "lua/claim.lua" + RESULTS + STOPS + ENDS;
    COMPLETE = "lua/complete.lua" + RESULTS + STOPS + DESIRED + ENDS + PLANS + GROUPS;
    DISPATCH = "lua/dispatch.lua" + RESULTS;
    DUE_ROLLOUTS = "lua/due_rollouts.lua";
    DRIFT_TIMER = "lua/drift_timer.lua" + STOPS + DESIRED;
    FAIL_WAITERS = "lua/fail_waiters.lua" + RESULTS;
    FIND_ENTRIES = "lua/find_entries.lua";
    FIND_EVENT = "lua/find_event.lua";
    FLAG_UNSAVED = "lua/flag_unsaved.lua";
    LOAD = "lua/load.lua";
    LOG = "lua/log.lua";
    LOSE_RUN = "lua/lose_run.lua" + ENDS;
    OVERDUE = "lua/overdue.lua";
    OVERRIDE_FREEZE = "lua/override_freeze.lua";
    PROGRESSED = "lua/progressed.lua" + RESULTS;
    READY = "lua/ready.lua" + CHECKS;
    RECLAIM = "lua/reclaim.lua" + ENDS;
    RENAME_ACCOUNTS = "lua/rename_accounts.lua" + STOPS + DURABLE + ACCOUNTS;
    RENEW = "lua/renew.lua";
    REQUEST_CHECK = "lua/request_check.lua" + RESULTS + CHECKS;
    RESERVE = "lua/reserve.lua";
    REST_ROLLOUT = "lua/rest_rollout.lua";
    RESTORE = "lua/restore.lua" + STOPS + DESIRED;
    SETTLE = "lua/settle.lua" + STOPS;
    RETIRE_ACCOUNT = "lua/retire_account.lua" + RESULTS + STOPS + DESIRED + ENDS + DURABLE + ACCOUNTS;
    STORE_ACCOUNTS = "lua/store_accounts.lua" + DURABLE + ACCOUNTS;
    SET_PATTERNS = "lua/set_patterns.lua";
    TIMERS = "lua/timers.lua";
    WEBHOOK_LOCK = "lua/webhook_lock.lua";
    WORKERS = "lua/workers.lua";
    WRITE_DURABLE = "lua/write_durable.lua" + DURABLE;
    YIELD_SLOT = "lua/yield_slot.lua";
}

// People can sign in and stop things even when Redis is at `maxmemory`.
scripts! {
    "#!lua flags=allow-oom\n";
    ADVANCE_ROLLOUT = "lua/advance_rollout.lua" + RESULTS + STOPS + ROLLOUTS;
    CANCEL = "lua/cancel.lua" + RESULTS + STOPS + ENDS + PLANS;
    DECIDE_PLAN = "lua/decide_plan.lua" + STOPS + ENDS + PLANS;
    DELIVER = "lua/deliver.lua" + RESULTS + STOPS + DESIRED;
    MERGE_DURABLE = "lua/merge_durable.lua" + DURABLE;
    MERGE_STOPS = "lua/merge_stops.lua" + STOPS;
    PAUSE = "lua/pause.lua" + STOPS;
    RESUME = "lua/resume.lua" + STOPS;
    SET = "lua/set.lua";
    SET_DECISIONS = "lua/set_decisions.lua";
    WITHDRAW = "lua/withdraw.lua" + RESULTS + STOPS + ENDS + PLANS;
}

fn assemble(flags: &str, parts: &[&str]) -> Script {
    Script::new(&format!("{flags}local PREFIX = '{PREFIX}'\n{}", parts.join("\n")))
}
